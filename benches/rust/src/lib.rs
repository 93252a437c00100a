//! The types of `harness/implementation.h`, and helpers shared by the Rust implementations.

use std::cell::UnsafeCell;

/// The harness's pointer arguments are passed as integers, which makes them `Send`.
pub type TaskFn = extern "C" fn(usize);
pub type ValueFn = extern "C" fn(usize) -> usize;
pub type SumFn = extern "C" fn(usize, usize) -> f64;
pub type RangeFn = extern "C" fn(usize, usize, usize);

pub const BOUNDED: u32 = 1;
pub const HAND_OFF: u32 = 2;
pub const HOOKS: u32 = 8;
pub const ELASTIC: u32 = 16;
pub const MEASURE_LATENCY: u32 = 64;
pub const CALLER_RUNS: u32 = 128;
pub const TRACING: u32 = 512;
pub const TRACE_EVENT_COUNT: usize = 1 << 20;
pub const DEADLINE: i32 = 1;
pub const DONE_CALLBACK: i32 = 2;
pub const OWNING_COPY: usize = 16;
pub const SMALL_COPY: usize = 24;
pub const LARGE_COPY: usize = 64;

#[repr(C)]
pub struct PoolSpec {
    pub workers: usize,
    pub capacity: usize,
    pub spin_ns: i64,
    pub features: u32,
    pub caller_participates: i32,
}

#[repr(C)]
pub struct GraphNode {
    pub dependencies: [u32; 4],
    pub dependency_count: u16,
    pub has_dependents: u16,
}

unsafe extern "C" {
    pub safe fn count_hook();
    pub safe fn get_timer_delay_ns(index: usize) -> i64;
}

pub fn get_locked_version(package: &str) -> &'static str {
    let entry = include_str!("../Cargo.lock").split_once(&format!("name = \"{package}\"\n"));
    entry.and_then(|(_, rest)| rest.split('"').nth(1)).expect("the package is in Cargo.lock")
}

/// A global that is read without locking. It is written only when the harness opens or closes the
/// pool, on one thread, while no task or producer is running.
#[repr(align(128))]
pub struct Global<T>(UnsafeCell<Option<T>>);

// SAFETY: `set` requires that no other thread is reading.
unsafe impl<T: Send + Sync> Sync for Global<T> {}

impl<T> Global<T> {
    pub const fn empty() -> Self {
        Self(UnsafeCell::new(None))
    }

    /// # Safety
    /// No other thread may call `get` meanwhile, and no reference from it may be used afterwards.
    pub unsafe fn set(&self, value: Option<T>) {
        // SAFETY: the caller guarantees exclusive access.
        unsafe { *self.0.get() = value }
    }

    pub fn get(&self) -> &T {
        // SAFETY: `set` never runs concurrently with this.
        unsafe { &*self.0.get() }.as_ref().expect("the global is set")
    }
}

static COPIED_TASK_FN: std::sync::OnceLock<TaskFn> = std::sync::OnceLock::new();

/// Returns a closure that captures exactly the `WORDS` words at `data`. `task` must never vary.
///
/// # Safety
/// `data` must be aligned, and readable for `WORDS` words.
pub unsafe fn capture_words<const WORDS: usize>(
    task: TaskFn,
    data: *const usize,
) -> impl FnOnce() + Send + 'static {
    COPIED_TASK_FN.get_or_init(|| task);
    // SAFETY: the caller guarantees that `data` is aligned and readable.
    let words = unsafe { data.cast::<[usize; WORDS]>().read() };
    move || COPIED_TASK_FN.wait()(words.as_ptr().expose_provenance())
}
