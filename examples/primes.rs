//! Counts the primes below one million with a parallel loop that borrows from its caller. The load
//! is unbalanced, because larger numbers take longer. Run it with `cargo run --example primes`.

use std::sync::atomic::{AtomicUsize, Ordering};

use bobbin::{Config, ThreadPool};

const LIMIT: usize = 1_000_000;

/// Returns whether `number` is prime. `divisors` must contain the primes up to its square root, in
/// ascending order.
fn is_prime(number: usize, divisors: &[usize]) -> bool {
    let mut candidates = divisors.iter().take_while(|&divisor| divisor * divisor <= number);
    candidates.all(|&divisor| !number.is_multiple_of(divisor))
}

fn main() -> bobbin::Result<()> {
    let mut divisors = Vec::new();
    for number in 2..=LIMIT.isqrt() {
        if is_prime(number, &divisors) {
            divisors.push(number);
        }
    }

    let pool = ThreadPool::with_config(Config::default())?;
    let total = AtomicUsize::new(0);
    pool.parallel_for(2..LIMIT, 0, |chunk| {
        let primes = chunk.filter(|&number| is_prime(number, &divisors)).count();
        total.fetch_add(primes, Ordering::Relaxed);
    })?;
    println!("{} primes below {LIMIT}", total.into_inner());
    Ok(())
}
