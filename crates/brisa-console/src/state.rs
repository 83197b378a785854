//! `/api/state`: a stage's keys, and one key's state.

use std::num::NonZeroUsize;
use std::time::Duration;

use brisa_http::{Refusal, Reply};
use brisa_runtime::{MasterError, Monitor};
use hyper::StatusCode;
use serde_json::json;

use crate::routes::{Query, json, refusal};
use crate::subjects::Subject;

/// A worker is asked between two turns, and one call of its own can make a turn long.
const PATIENCE: Duration = Duration::from_secs(10);
const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 10_000;
/// A worker gives so many keys at a time, which takes about as long as a turn of its own.
const STEP: usize = 500;
/// A search that has looked at so many keys ends its page, found or not.
const MOST_SEARCHED: usize = 100_000;

async fn asking<T>(
    stage: &str,
    question: impl Future<Output = Result<T, MasterError>>,
) -> Result<T, Refusal> {
    let late = |_| {
        Refusal::busy(format_args!(
            "a worker of stage `{stage}` has been in one call for over {PATIENCE:?}"
        ))
    };
    tokio::time::timeout(PATIENCE, question).await.map_err(late)?.map_err(refusal)
}

pub(crate) async fn of_key(
    subjects: &[Subject],
    stage: &str,
    key: &str,
    elsewhere: &str,
) -> Result<Reply, Refusal> {
    for Subject { monitor, .. } in subjects {
        if let Some(state) = asking(stage, monitor.state(stage, key)).await? {
            return Ok(json(state.borrow()));
        }
    }
    let here = if elsewhere.is_empty() { "" } else { " here" };
    Err(Refusal::new(
        StatusCode::NOT_FOUND,
        format_args!("stage `{stage}` has no key `{key}`{here}{elsewhere}"),
    ))
}

pub(crate) async fn keys(
    monitor: &Monitor,
    stage: &str,
    query: &Query<'_>,
) -> Result<Reply, Refusal> {
    let limit = query.get("limit")?.map_or(USUAL_PAGE, NonZeroUsize::get).min(LARGEST_PAGE);
    let search = query.get::<String>("search")?.unwrap_or_default().to_lowercase();
    let (mut keys, mut next, mut searched) =
        (Vec::new(), Some(query.get("cursor")?.unwrap_or(0)), 0);
    while let Some(cursor) = next.filter(|_| keys.len() < limit && searched < MOST_SEARCHED) {
        let step = if search.is_empty() { limit - keys.len() } else { STEP };
        let page = asking(stage, monitor.keys(stage, cursor, step.min(STEP))).await?;
        let texts = page.keys.iter().map(|key| key.borrow().to_text().into_owned());
        keys.extend(texts.filter(|text| text.to_lowercase().contains(&search)));
        (next, searched) = (page.next, searched + page.keys.len());
        tokio::task::yield_now().await;
    }
    keys.sort_unstable();
    // As text, since JavaScript's numbers cannot hold it.
    Ok(json(json!({ "keys": keys, "next": next.map(|cursor| cursor.to_string()) })))
}
