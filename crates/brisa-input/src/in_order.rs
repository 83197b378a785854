//! Works through a sequence of jobs on several threads, and gives the results in order.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

/// Results to come. Only a few are made ahead, and dropping this ends the work.
///
/// The threads are never joined: one may wait on a pipe for ever, and a stop must not wait with it.
pub struct InOrder<T> {
    /// `None` marks the end, so that a thread that dies is not taken for one.
    promises: mpsc::Receiver<Option<oneshot::Receiver<T>>>,
}

struct Jobs<I, T> {
    jobs: I,
    promises: mpsc::Sender<Option<oneshot::Receiver<T>>>,
    taken: usize,
    spare_threads: usize,
}

/// A small input is done before more threads would pay.
const JOBS_FOR_ONE_THREAD: usize = 2;

impl<T: Send + 'static> InOrder<T> {
    /// The threads take turns at `jobs`, and each has its own clone of `work`.
    pub fn spawn<J>(
        threads: usize,
        jobs: impl Iterator<Item = J> + Send + 'static,
        work: impl FnMut(J) -> T + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, promises) = mpsc::channel(2 * threads + 2);
        let jobs =
            Jobs { jobs, promises: sender, taken: 0, spare_threads: threads.saturating_sub(1) };
        add_thread(Arc::new(Mutex::new(Some(jobs))), work)?;
        Ok(Self { promises })
    }

    /// The next result, or `None` after the last. It fails if a thread has panicked.
    pub async fn next(&mut self) -> io::Result<Option<T>> {
        let died = || io::Error::other("a thread that was reading it died");
        match self.promises.recv().await.ok_or_else(died)? {
            Some(promise) => promise.await.map(Some).map_err(|_| died()),
            None => Ok(None),
        }
    }

    /// [`next`](Self::next), for a thread that may block.
    pub fn wait(&mut self) -> io::Result<Option<T>> {
        pollster::block_on(self.next())
    }
}

fn add_thread<J, T: Send + 'static>(
    shared: Arc<Mutex<Option<Jobs<impl Iterator<Item = J> + Send + 'static, T>>>>,
    mut work: impl FnMut(J) -> T + Clone + Send + 'static,
) -> io::Result<()> {
    let serve = move || loop {
        let mut turn = shared.lock();
        // They are put back only if all goes well, so the end or a panic stops every thread.
        let Some(mut jobs) = turn.take() else { return };
        let Some(job) = jobs.jobs.next() else { return drop(jobs.promises.blocking_send(None)) };
        let (result, promise) = oneshot::channel();
        if jobs.promises.blocking_send(Some(promise)).is_err() {
            return;
        }
        jobs.taken += 1;
        if jobs.taken > JOBS_FOR_ONE_THREAD && jobs.spare_threads > 0 {
            jobs.spare_threads -= 1;
            // Without it, the work only takes longer.
            let _ = add_thread(shared.clone(), work.clone());
        }
        *turn = Some(jobs);
        drop(turn);
        let _ = result.send(work(job));
    };
    std::thread::Builder::new().name("brisa-input".into()).spawn(serve).map(drop)
}
