//! Converts between records and a user's struct, on the sending side of an edge.

use brisa_record::DecodeError;

use super::{AnyBatch, Batch, Link, Render, Route};

pub(crate) type Convert<A, B> = fn(&[A]) -> Vec<Result<B, DecodeError>>;

/// A route for `A` that feeds a route for `B`. An item that does not fit is the target's dead letter.
pub(crate) struct Bridge<A, B> {
    convert: Convert<A, B>,
    converted: Batch<B>,
    onward: Box<dyn Route<B>>,
}

impl<A, B: 'static> Bridge<A, B> {
    pub fn new(convert: Convert<A, B>, render: Render<B>, onward: Box<dyn Route<B>>) -> Self {
        Self { convert, converted: Batch::new(render), onward }
    }
}

impl<A: Send + Sync + 'static, B: Send + Sync + 'static> Route<A> for Bridge<A, B> {
    fn send(&mut self, batch: &mut Batch<A>, link: &mut Link) {
        self.converted.arrival = batch.arrival;
        self.converted.weight = batch.weight.max(size_of::<B>());
        for (index, outcome) in (self.convert)(&batch.items).into_iter().enumerate() {
            match outcome {
                Ok(item) => self.converted.push(item, batch.stamps.get(index)),
                Err(error) => link.slot(0).dead_letter(batch.letter(index, error.to_string())),
            }
        }
        batch.clear();
        if !self.converted.items.is_empty() {
            self.onward.send(&mut self.converted, link);
        }
    }
}
