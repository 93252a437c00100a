//! Configuring a pool's threads and hooks.

use std::{ffi::CString, sync::Arc};

use crate::{
    config::{Config, InlinePolicy, Rejection},
    error::{Ending, Result, error},
    heap,
    pool::{
        Pool,
        hooks::{Hooks, UserData},
    },
    sync::Mutex,
    sys::thread::Runnable,
    task::closure::{catch_panic, run_or_fail},
    thread_settings::{DEFAULT_NAME, SignalPolicy, ThreadConfig},
};

/// The settings that are fixed when a pool is created. A hook that panics is ignored, except that
/// `before_task` fails its task, which still runs, and `on_reject` rejects it.
///
/// ```
/// use std::sync::mpsc;
/// use bobbin::{Config, Ending, ThreadPool};
///
/// let (report, endings) = mpsc::channel();
/// let pool = ThreadPool::builder(Config::default())
///     .name("resize")
///     .after_task(move |ending| report.send(ending).unwrap())
///     .build()?;
/// pool.execute(|| bobbin::current::fail(7))?;
/// assert_eq!(endings.recv(), Ok(Ending::Failed));
/// # Ok::<(), bobbin::Error>(())
/// ```
#[must_use]
pub struct Builder {
    config: Config,
    name: Option<String>,
    stack_size: usize,
    cpus: Vec<i32>,
    nice: Option<i32>,
    blocks_signals: bool,
    inherits_signals: bool,
    inline_policy: InlinePolicy,
    hooks: Hooks,
}

/// A worker that needs a thread; see [`Builder::thread_factory`]. If it is dropped after the factory
/// has returned true, its first task is discarded, and so is the queue if no other worker exists.
pub struct NewWorker(Arc<Mutex<Handoff>>);

struct Handoff {
    runnable: Option<Runnable>,
    /// The factory or the worker has released the handoff, so the other takes what is left.
    has_one_owner: bool,
}

impl Handoff {
    /// Returns the runnable, if it has not been run and the other owner is gone.
    fn release(&mut self) -> Option<Runnable> {
        if std::mem::replace(&mut self.has_one_owner, true) { self.runnable.take() } else { None }
    }
}

impl NewWorker {
    /// Runs the worker on this thread, until it exits.
    pub fn run(self) {
        let runnable = self.0.lock().runnable.take();
        runnable.into_iter().for_each(Runnable::run);
    }
}

impl Drop for NewWorker {
    fn drop(&mut self) {
        let runnable = self.0.lock().release();
        runnable.into_iter().for_each(Runnable::abandon);
    }
}

impl Builder {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            name: None,
            stack_size: 0,
            cpus: Vec::new(),
            nice: None,
            blocks_signals: false,
            inherits_signals: false,
            inline_policy: InlinePolicy::default(),
            hooks: Hooks::default(),
        }
    }

    /// Names the threads and the metrics. The default is "bobbin".
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets each thread's stack size in bytes, rounded up to at least 128 KiB. The default, or 0, is
    /// 8 MiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = bytes;
        self
    }

    /// Sets the CPUs that workers may run on. The default is those of the creating thread.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = usize>) -> Self {
        self.cpus = cpus.into_iter().map(|cpu| i32::try_from(cpu).unwrap_or(i32::MAX)).collect();
        self
    }

    /// Sets the workers' nice value, as far as privileges allow. The default is the creating thread's.
    pub fn nice(mut self, nice: i32) -> Self {
        self.nice = Some(nice);
        self
    }

    /// Gives the threads the creating thread's signal mask at all times. By default they have it, plus
    /// `SIGPIPE`, only while they run tasks.
    pub fn inherit_signals(mut self) -> Self {
        self.inherits_signals = true;
        self
    }

    /// Makes the threads block all but fault and profiling signals, even while they run tasks.
    pub fn block_signals(mut self) -> Self {
        self.blocks_signals = true;
        self
    }

    /// Sets when a waiting worker runs the awaited task itself.
    pub fn inline_policy(mut self, policy: InlinePolicy) -> Self {
        self.inline_policy = policy;
        self
    }

    /// Lets the host start, configure and join threads. The factory returns true if it has started
    /// one that will call [`NewWorker::run`], and false to decline.
    pub fn thread_factory(
        mut self,
        factory: impl Fn(NewWorker) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.hooks.thread_factory = Some(Box::new(move |runnable| {
            let handoff =
                Arc::new(Mutex::new(Handoff { runnable: Some(runnable), has_one_owner: false }));
            let started = catch_panic(|| factory(NewWorker(handoff.clone()))) == Some(true);
            let mut handoff = handoff.lock();
            if started { handoff.release() } else { handoff.runnable.take() }
        }));
        self
    }

    /// Called on each new worker, with the lowest free index.
    pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.hooks.on_thread_start = Some(Box::new(move |index| {
            catch_panic(|| hook(index));
            UserData::default()
        }));
        self
    }

    /// Called on each worker as it exits. Its index is free afterwards.
    pub fn on_thread_stop(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.hooks.on_thread_stop =
            Some(Box::new(move |index, _| catch_panic(|| hook(index)).unwrap_or(())));
        self
    }

    /// Called before each run of a task, on its thread.
    pub fn before_task(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.before_task = Some(Box::new(move |_| run_or_fail(&hook)));
        self
    }

    /// Called after each run of a task, on its thread.
    pub fn after_task(mut self, hook: impl Fn(Ending) + Send + Sync + 'static) -> Self {
        self.hooks.after_task =
            Some(Box::new(move |_, ending| catch_panic(|| hook(ending)).unwrap_or(())));
        self
    }

    /// Called for an accepted task that will never run, or never again.
    pub fn on_unrun(mut self, hook: impl Fn(Ending) + Send + Sync + 'static) -> Self {
        self.hooks.on_unrun =
            Some(Box::new(move |_, ending| catch_panic(|| hook(ending)).unwrap_or(())));
        self
    }

    /// Chooses the policy each time that the pool is full, instead of [`Config::rejection`].
    pub fn on_reject(mut self, hook: impl Fn() -> Rejection + Send + Sync + 'static) -> Self {
        self.hooks.on_reject =
            Some(Box::new(move |_| Ok(catch_panic(&hook).unwrap_or(Rejection::Abort))));
        self
    }

    /// Called once, after the last task and worker have finished and before the pool counts as terminated.
    pub fn on_terminated(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_terminated = Some(Box::new(move || catch_panic(&hook).unwrap_or(())));
        self
    }

    pub(super) fn build_pool(self) -> Result<heap::Arc<Pool>> {
        let name = self.name.map(CString::new).transpose().map_err(|error| {
            error!(Invalid, "name contains a NUL at this byte ({})", error.nul_position())
        })?;
        let threads = ThreadConfig {
            name: name.as_deref().unwrap_or(DEFAULT_NAME),
            stack_size: self.stack_size,
            cpus: &self.cpus,
            nice: self.nice,
            signals: SignalPolicy::from_flags(self.blocks_signals, self.inherits_signals)?,
        };
        Pool::new(self.config, threads, self.inline_policy, self.hooks)
    }
}
