//! `/api/tap`: a sample of what a stage emits.

use std::num::NonZeroUsize;
use std::time::Duration;

use brisa_http::{JSON_LINES, Refusal, Reply, reply};
use brisa_runtime::Monitor;
use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::routes::{Query, refusal};

/// A tap takes so many items at a time, this often. The rest pass it by.
const DRAW: (usize, Duration) = (20, Duration::from_millis(200));
const USUAL_LIMIT: usize = 20;
/// One that does not follow ends after this, however few items have come.
const LONGEST: Duration = Duration::from_secs(5);

pub(crate) fn stream(monitor: &Monitor, stage: &str, query: &Query) -> Result<Reply, Refusal> {
    let follows = query.get("follow")?.unwrap_or(false);
    let (usual, longest) = if follows {
        (usize::MAX, Duration::from_secs(u32::MAX.into()))
    } else {
        (USUAL_LIMIT, LONGEST)
    };
    let (limit, began) = (query.get("limit")?.map_or(usual, NonZeroUsize::get), Instant::now());
    let tap = monitor.tap(stage, DRAW.0).map_err(refusal)?;
    let draws =
        futures_util::stream::unfold((tap, limit, began), move |(mut tap, left, due)| async move {
            if left == 0 || due > began + longest {
                return None;
            }
            sleep_until(due).await;
            let items = timeout_at(began + longest, tap.take()).await.ok()??;
            let taken = &items[..items.len().min(left)];
            let lines =
                Bytes::from_iter(taken.iter().flat_map(|json| json.iter().chain(b"\n")).copied());
            Some((Ok(Frame::data(lines)), (tap, left - taken.len(), Instant::now() + DRAW.1)))
        });
    Ok(reply(JSON_LINES, "").map(|_| StreamBody::new(draws).boxed_unsync()))
}
