//! A topology inside a program's own tokio runtime: send to it, read its state, take its output.
//!
//!     cargo run --release --example embedding

use brisa::{Context, Embedding, Master, Registry, Routing, Stage, Topology, Worker, worker};

/// Emits a customer's name when their spending first passes the limit.
#[derive(serde::Deserialize)]
struct Budget {
    limit: u64,
}

impl Worker for Budget {
    type In = (String, u64);
    type Key = String;
    type State = u64;
    type Out = String;

    fn process(
        &mut self,
        (name, cents): &Self::In,
        spent: &mut u64,
        context: &mut Context<Self>,
    ) -> brisa::Result {
        if *spent <= self.limit && *spent + cents > self.limit {
            context.emit(name.clone());
        }
        *spent += cents;
        Ok(())
    }
}

type AnyError = Box<dyn std::error::Error>;

async fn spend() -> Result<(Option<u64>, Vec<String>), AnyError> {
    let mut master = Master::start(Registry::new().with("budget", worker!(Budget)))?;

    let stage = Stage::processing("budgets", "budget").count(2).config("limit", 1000);
    let mut embedding = Embedding::new(Topology::new().stage(stage));
    let purchases = embedding.sender("budgets", Routing::KeyHash);
    let mut over_budget = embedding.receiver::<String>("budgets");
    master.load(embedding)?;

    for (name, cents) in [("north", 700), ("south", 200), ("north", 450_u64)] {
        purchases.send((name.to_owned(), cents)).await?;
    }
    master.wait().await?;
    let spent = master.state("budgets", &"north".to_owned()).await?;
    let names = over_budget.take_ready();

    master.stop().await?;
    Ok((spent, names))
}

#[tokio::main]
async fn main() -> Result<(), AnyError> {
    let (spent, names) = spend().await?;
    println!("north has spent {spent:?}; over budget: {names:?}");
    Ok(())
}

#[tokio::test]
async fn reports_who_passed_the_limit() {
    assert_eq!(spend().await.unwrap(), (Some(1150), vec!["north".to_owned()]));
}
