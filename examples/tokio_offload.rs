//! Keeps a single-threaded tokio runtime responsive while a pool does its CPU-bound work. Run it
//! with `cargo run --example tokio_offload`.

use std::{ops::Range, time::Duration};

use bobbin::{ThreadPool, when_all};

const LIMIT: u64 = 100_000;
const CHUNK_LEN: u64 = 10_000;

/// Returns the number of Collatz steps that take `start` to 1.
fn count_steps(start: u64) -> usize {
    let step = |&n: &u64| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    std::iter::successors(Some(start), step).count() - 1
}

/// Returns the greatest step count in `starts`, and the start that has it.
fn find_longest(starts: Range<u64>) -> Option<(usize, u64)> {
    starts.map(|start| (count_steps(start), start)).max()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> bobbin::Result<()> {
    let pool = ThreadPool::new(2)?;
    let chunks = (1..LIMIT).step_by(CHUNK_LEN as usize).map(|first| first..first + CHUNK_LEN);
    let parts = chunks.map(|chunk| pool.submit(move || find_longest(chunk)));
    let longest = when_all(parts.collect::<bobbin::Result<Vec<_>>>()?)?
        .then(&pool, |parts| parts.into_iter().flatten().max())?;

    let (mut longest, mut ticks) =
        (longest.into_future(), tokio::time::interval(Duration::from_millis(20)));
    let result = loop {
        tokio::select! {
            result = &mut longest => break result?,
            _ = ticks.tick() => eprintln!("{} tasks queued", pool.stats()?.queued),
        }
    };
    let (step_count, start) = result.expect("the range is not empty");
    println!("{start} takes {step_count} steps");
    Ok(())
}
