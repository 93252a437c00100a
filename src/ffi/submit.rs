//! Submitting tasks.

use std::{
    ffi::{c_char, c_void},
    mem::MaybeUninit,
    ptr::{self, NonNull},
    slice,
};

use super::{
    boundary::{
        AUTO, Out, Versioned, borrow, catch_ffi_panic, catch_ffi_panic_or, null_error, parse_bool,
        parse_enum,
    },
    completions::bobbin_completions,
    config::{BOBBIN_REJECT_OVERFLOW, BOBBIN_REJECT_RETRY, bobbin_task_fn},
    future::{bobbin_future, borrow_futures},
    group::bobbin_group,
    pool::bobbin_pool,
    status::bobbin_status,
    strand::bobbin_strand,
};
use crate::{
    config::Rejection,
    error::{Error, Result, ensure, error},
    pool::{Pool, dependencies, strand::Strand},
    sys::{cancellation::without_cancellation, clock::FOREVER, sanitizer},
    task::{
        Call, Callbacks, Label, MAX_COPY_SIZE, Options, Priority, Task, TaskFn, TaskHeader,
        TaskRef, listener::Subscription, prerequisites::MAX_DEPENDENCY_COUNT,
    },
};

/// Dequeued only when no task of a higher priority is queued.
pub const BOBBIN_PRIORITY_LOW: i32 = 0;
/// The default.
pub const BOBBIN_PRIORITY_NORMAL: i32 = 1;
/// Dequeued before any task of a lower priority.
pub const BOBBIN_PRIORITY_HIGH: i32 = 2;
const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];

/// The options of one `bobbin_submit`. Initialize it with `bobbin_task_options_init`; it is
/// reusable.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct bobbin_task_options {
    /// Set by `bobbin_task_options_init`.
    pub size: usize,
    /// Called exactly once for an accepted task, whatever its final status, before its waiters
    /// wake.
    pub done: Option<unsafe extern "C-unwind" fn(arg: *mut c_void, ending: bobbin_status)>,
    /// If not 0, the task gets its own copy of this many bytes from `arg`; at most 64 KiB.
    pub copy_size: usize,
    /// A `BOBBIN_PRIORITY_` value. Default `BOBBIN_PRIORITY_NORMAL`.
    pub priority: i32,
    /// A `BOBBIN_REJECT_` value for this submit. Default `BOBBIN_AUTO`: the pool's policy.
    pub rejection: i32,
    /// A group to add the task to.
    pub group: *mut bobbin_group,
    /// A queue whose reader receives `arg` when the task finishes, and then owns it. Not together
    /// with `done` or `copy_size`.
    pub completions: *mut bobbin_completions,
    /// How long to wait for capacity before the rejection policy applies. Default 0.
    pub admit_timeout_ns: i64,
    /// Measured from when the task is due. A task that is still queued at its deadline finishes
    /// with `BOBBIN_ERR_EXPIRED`, and a running one is interrupted. Applies to each run of a
    /// periodic task. Default `BOBBIN_FOREVER`.
    pub deadline_ns: i64,
    /// The time until the task is due. Until then it holds no capacity, and once due it is never
    /// rejected. Default 0.
    pub delay_ns: i64,
    /// If above 0, the task repeats until it fails or is cancelled. Runs never overlap, and missed
    /// ones are skipped. All the runs together have one final status.
    pub period_ns: i64,
    /// 1 counts the period from the end of each run, rather than from when it was due. Default 0.
    pub fixed_delay: i32,
    /// Must be 0.
    pub reserved: i32,
    /// A static string for the worker listing and for traces.
    pub label: *const c_char,
    /// If not NULL, `done` receives this instead of `arg`.
    pub done_arg: *mut c_void,
    /// If not NULL, this makes the copy of `copy_size` bytes, for an object that `memcpy` cannot move.
    /// If the submit then fails, it is called again to move the object back. It must return.
    pub relocate: Option<unsafe extern "C" fn(to: *mut c_void, from: *mut c_void)>,
    /// Futures, of any pools or promises, that must finish before the task is due. Until then it
    /// holds no capacity, and it is never rejected for lack of any. The array is read only during
    /// the submit. Not together with `delay_ns` or `period_ns`.
    pub dependencies: *const *mut bobbin_future,
    /// The length of `dependencies`. Default 0.
    pub dependency_count: usize,
    /// 1 runs the task whatever the final statuses of its dependencies. With the default, 0, it is
    /// cancelled as soon as one of them finishes with a status other than `BOBBIN_OK`.
    pub run_after_failure: i32,
    /// Must be 0.
    pub reserved2: i32,
    /// A strand of the same pool to run the task in. The task is due when the strand admits it. Not
    /// together with `delay_ns` or `period_ns`.
    pub strand: *mut bobbin_strand,
}

// SAFETY: it starts with its size, its 32-bit fields come in pairs, and any bits are valid.
unsafe impl Versioned for bobbin_task_options {
    fn size_error(size: usize) -> Error {
        error!(
            Invalid,
            "the options' size ({}) is invalid; pass sizeof(bobbin_task_options) to bobbin_task_options_init",
            size
        )
    }
}

const DEFAULT_OPTIONS: bobbin_task_options = bobbin_task_options {
    size: size_of::<bobbin_task_options>(),
    done: None,
    copy_size: 0,
    priority: BOBBIN_PRIORITY_NORMAL,
    rejection: AUTO,
    group: ptr::null_mut(),
    completions: ptr::null_mut(),
    admit_timeout_ns: 0,
    deadline_ns: FOREVER,
    delay_ns: 0,
    period_ns: 0,
    fixed_delay: 0,
    reserved: 0,
    label: ptr::null(),
    done_arg: ptr::null_mut(),
    relocate: None,
    dependencies: ptr::null(),
    dependency_count: 0,
    run_after_failure: 0,
    reserved2: 0,
    strand: ptr::null_mut(),
};

impl bobbin_task_options {
    /// Takes the fields that [`Self::uses_scheduling`] checks from `scheduling`.
    #[inline(always)]
    fn parse(&self, scheduling: &Self, is_nonblocking: bool) -> Result<Options> {
        let has_completions = !self.completions.is_null();
        ensure!(scheduling.reserved == 0, "reserved ({}) must be 0", scheduling.reserved);
        ensure!(!has_completions || self.done.is_none(), "completions and done would both own arg");
        ensure!(
            !has_completions || self.copy_size == 0,
            "completions cannot hand over a copy made by copy_size ({})",
            self.copy_size
        );
        ensure!(
            self.relocate.is_none() || self.copy_size > 0,
            "relocate requires a nonzero copy_size"
        );
        let copy_size = self.copy_size;
        ensure!(
            copy_size <= MAX_COPY_SIZE,
            "copy_size ({}) exceeds the limit of 64 KiB",
            copy_size
        );
        let options = Options {
            priority: parse_enum!(scheduling.priority, PRIORITIES, "priority", "BOBBIN_PRIORITY_")?,
            rejection: match self.rejection {
                AUTO => None,
                BOBBIN_REJECT_RETRY | BOBBIN_REJECT_OVERFLOW => Some(Rejection::Abort),
                policy => Some(parse_enum!(policy, Rejection::ALL, "rejection", "BOBBIN_REJECT_")?),
            },
            admit_timeout_ns: self.admit_timeout_ns,
            deadline_ns: scheduling.deadline_ns,
            delay_ns: scheduling.delay_ns,
            period_ns: scheduling.period_ns,
            fixed_delay: parse_bool!(scheduling.fixed_delay, "fixed_delay")?,
            // SAFETY: only a trace reads the text, and it does so before the task's callbacks.
            label: unsafe { Label::from_ptr(scheduling.label) },
            is_nonblocking,
            will_retry: is_nonblocking || self.rejection == BOBBIN_REJECT_RETRY,
            overflows: self.rejection == BOBBIN_REJECT_OVERFLOW,
            ..Options::DEFAULT
        };
        options.validate()?;
        if is_nonblocking && !self.group.is_null() {
            return Err(error!(
                Full,
                "bobbin_try_submit would block: a submit to a group may run callbacks"
            ));
        }
        Ok(options)
    }

    #[inline]
    fn uses_scheduling(&self) -> bool {
        let flags = (self.priority ^ BOBBIN_PRIORITY_NORMAL) | self.fixed_delay | self.reserved;
        let times = (self.deadline_ns ^ FOREVER) | self.delay_ns | self.period_ns;
        i64::from(flags) | times | self.label.addr() as i64 != 0
    }

    #[inline]
    fn uses_composition(&self) -> bool {
        let flags = (self.run_after_failure | self.reserved2) as usize;
        self.dependency_count | flags | self.strand.addr() != 0
    }

    /// Returns the dependencies, and records them in `options`.
    ///
    /// # Safety
    /// The contract of `bobbin_submit`, for `'a`.
    #[inline(always)]
    unsafe fn parse_dependencies<'a>(&self, options: &mut Options) -> Result<&'a [&'a TaskHeader]> {
        let count = self.dependency_count;
        ensure!(self.reserved2 == 0, "reserved2 ({}) must be 0", self.reserved2);
        options.run_after_failure = parse_bool!(self.run_after_failure, "run_after_failure")?;
        if count == 0 {
            return Ok(&[]);
        }
        ensure!(count <= MAX_DEPENDENCY_COUNT, "dependency_count ({}) exceeds INT32_MAX", count);
        ensure!(
            !self.dependencies.is_null(),
            "dependencies is NULL, but dependency_count ({}) is not 0",
            count
        );
        // SAFETY: guaranteed by the caller.
        let dependencies = unsafe { borrow_futures(self.dependencies, count) }
            .map_err(|index| error!(Invalid, "dependencies has NULL at an index ({})", index))?;
        options.dependency_count = dependencies::count(dependencies)?;
        Ok(dependencies)
    }
}

pub(super) fn check_array(args: *const *mut c_void, count: usize) -> Result<()> {
    ensure!(count == 0 || !args.is_null(), "args is NULL");
    ensure!(
        count <= isize::MAX as usize / size_of::<usize>(),
        "count ({}) exceeds any array",
        count
    );
    Ok(())
}

/// # Safety
/// `data` must be null, or valid for `size` bytes.
#[inline]
unsafe fn borrow_bytes<'a>(data: *const c_void, size: usize) -> Result<&'a [MaybeUninit<u8>]> {
    ensure!(size <= MAX_COPY_SIZE, "size ({}) exceeds the limit of 64 KiB", size);
    ensure!(size == 0 || !data.is_null(), "the data to copy is NULL");
    // SAFETY: guaranteed by the caller.
    Ok(if size == 0 { &[] } else { unsafe { slice::from_raw_parts(data.cast(), size) } })
}

/// Creates a task with its own copy of `bytes`, and no options that need a header.
///
/// # Safety
/// As for [`Task::from_bytes`].
#[inline]
unsafe fn new_copying_task(
    pool: &Pool,
    function: TaskFn,
    bytes: &[MaybeUninit<u8>],
    options: &Options,
) -> Result<Task> {
    // SAFETY: guaranteed by the caller.
    unsafe {
        if bytes.len() <= Task::max_inline_size(pool.measures_latency()) {
            return Ok(Task::from_bytes(function, bytes));
        }
        let callbacks = Callbacks::new(function);
        TaskHeader::from_bytes(pool.task_origin(), callbacks, bytes, options, [None; 3])
            .map(Task::from)
    }
}

/// Submits `fn(arg)` to the pool. Below `core_threads` that starts a worker. Otherwise the task is
/// queued; if the queue is full, a worker is started, up to `max_threads`; and failing that, the
/// rejection policy applies. Returns `BOBBIN_ERR_THREAD` if the pool has no worker and cannot start
/// one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_execute(
    pool: *mut bobbin_pool,
    r#fn: bobbin_task_fn,
    arg: *mut c_void,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        borrow(pool)?.execute(Task::from_pointer(r#fn.ok_or(null_error!("fn"))?, arg))
    })
}

/// As `bobbin_execute`, but the task gets its own copy of `size` bytes from `data`, aligned as
/// malloc aligns and valid until the task finishes. At most 64 KiB; up to 24 bytes, or 16 with
/// `measure_latency`, need no allocation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_execute_copy(
    pool: *mut bobbin_pool,
    r#fn: bobbin_task_fn,
    data: *const c_void,
    size: usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let (pool, function) = (borrow(pool)?, r#fn.ok_or(null_error!("fn"))?);
        pool.execute(new_copying_task(
            &pool,
            function,
            borrow_bytes(data, size)?,
            &Options::DEFAULT,
        )?)
    })
}

/// As `bobbin_execute` for each of `args` in order, until one is rejected. Stores the number of
/// accepted tasks in `accepted`, which is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_execute_batch(
    pool: *mut bobbin_pool,
    r#fn: bobbin_task_fn,
    args: *const *mut c_void,
    count: usize,
    accepted: *mut usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let accepted = Out::optional(accepted);
        accepted.set(0);
        let (pool, function) = (borrow(pool)?, r#fn.ok_or(null_error!("fn"))?);
        check_array(args, count)?;
        let tasks = (0..count).map(|index| Task::from_pointer(function, args.add(index).read()));
        let mut accepted_count = 0;
        let result = pool.execute_batch(tasks, &mut accepted_count);
        accepted.set(accepted_count);
        result
    })
}

/// Fills `options` with the defaults. `size` is `sizeof *options`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_task_options_init(options: *mut bobbin_task_options, size: usize) {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or((), || unsafe { DEFAULT_OPTIONS.initialize(options, size) })
}

/// As `bobbin_execute`, with options and a future, each of which is optional. The future must be
/// freed with `bobbin_future_free`. It may be used once this returns, or from a callback before that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_submit(
    pool: *mut bobbin_pool,
    r#fn: bobbin_task_fn,
    arg: *mut c_void,
    options: *const bobbin_task_options,
    out: *mut *mut bobbin_future,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { submit(pool, r#fn, arg, options, out, false) })
}

/// As `bobbin_submit`, if the task only needs to be queued: no thread start, wait, hook, group,
/// dependency or strand.
/// Otherwise returns `BOBBIN_ERR_FULL`, which is not counted as a rejection. Use it while holding a
/// lock that the pool's hooks need.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_try_submit(
    pool: *mut bobbin_pool,
    r#fn: bobbin_task_fn,
    arg: *mut c_void,
    options: *const bobbin_task_options,
    out: *mut *mut bobbin_future,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { submit(pool, r#fn, arg, options, out, true) })
}

/// # Safety
/// The contract of `bobbin_submit`.
#[inline(always)]
unsafe fn submit(
    pool: *mut bobbin_pool,
    r#fn: bobbin_task_fn,
    arg: *mut c_void,
    options: *const bobbin_task_options,
    out: *mut *mut bobbin_future,
    is_nonblocking: bool,
) -> Result<()> {
    // SAFETY: guaranteed by the caller.
    unsafe {
        let out = Out::optional(out);
        out.set(ptr::null_mut());
        let (pool, function) = (borrow(pool)?, r#fn.ok_or(null_error!("fn"))?);
        let overlaid;
        let given = if options.is_null() {
            &DEFAULT_OPTIONS
        } else if options.cast::<usize>().read() == size_of::<bobbin_task_options>() {
            &*options
        } else {
            overlaid = DEFAULT_OPTIONS.overlaid_with(options)?;
            &overlaid
        };
        let call = Call { function, arg };
        match (given.uses_scheduling(), given.uses_composition()) {
            (false, false) => submit_with::<false, false>(&pool, call, given, out, is_nonblocking),
            (false, true) => submit_with::<false, true>(&pool, call, given, out, is_nonblocking),
            (true, false) => submit_with::<true, false>(&pool, call, given, out, is_nonblocking),
            (true, true) => submit_with::<true, true>(&pool, call, given, out, is_nonblocking),
        }
    }
}

/// Is compiled for each combination of option sets, so that a submit pays only for those it uses.
///
/// # Safety
/// The contract of `bobbin_submit`.
#[inline(never)]
unsafe fn submit_with<const USES_SCHEDULING: bool, const USES_COMPOSITION: bool>(
    pool: &Pool,
    Call { function, arg }: Call,
    given: &bobbin_task_options,
    out: Out<*mut bobbin_future>,
    is_nonblocking: bool,
) -> Result<()> {
    // SAFETY: guaranteed by the caller.
    unsafe {
        let scheduling = if USES_SCHEDULING { given } else { &DEFAULT_OPTIONS };
        let mut options = given.parse(scheduling, is_nonblocking)?;
        let (strand, mut dependencies, mut strand_subscription) =
            (borrow(given.strand).ok(), &[][..], None);
        if USES_COMPOSITION {
            dependencies = given.parse_dependencies(&mut options)?;
            if let Some(strand) = &strand {
                strand_subscription = Some(Strand::subscribe(strand, pool, &mut options)?);
            }
            options.validate()?;
            if is_nonblocking && options.has_prerequisites() {
                return Err(error!(
                    Full,
                    "bobbin_try_submit would block: a submit with dependencies or a strand may run callbacks"
                ));
            }
        }
        let bytes = borrow_bytes(arg, given.copy_size)?;
        let (queue, group) = (borrow(given.completions).ok(), borrow(given.group).ok());
        let subscriptions = [
            queue.as_deref().map(|queue| Subscription::new(queue, arg.expose_provenance())),
            group.as_deref().map(|group| Subscription::new(group, 0)),
            strand_subscription,
        ];
        let &bobbin_task_options { done, done_arg, relocate, .. } = given;
        let needs_header = out.is_present()
            || done.is_some()
            || relocate.is_some()
            || subscriptions.iter().any(Option::is_some)
            || options.needs_header();
        if !needs_header {
            let task = match bytes {
                [] => Task::from_pointer(function, arg),
                _ => new_copying_task(pool, function, bytes, &options)?,
            };
            return pool.submit(task, &options);
        }

        let callbacks =
            Callbacks { done, done_arg: NonNull::new(done_arg), ..Callbacks::new(function) };
        let (origin, size) = (pool.task_origin(), bytes.len());
        let mut task =
            TaskHeader::allocate(origin, callbacks, &options, subscriptions, size, |payload| {
                if size == 0 {
                    return arg;
                }
                if relocate.is_none() {
                    ptr::copy_nonoverlapping(bytes.as_ptr(), payload.cast(), size);
                }
                payload
            })?;
        if let Some(relocate) = relocate {
            // Its writes must not appear to race with the previous task in this memory.
            sanitizer::acquire::<TaskHeader>(&task);
            without_cancellation(|| relocate(task.arg(), arg));
        }
        // Without a future, this reference keeps the copy until it is known not to be moved back.
        let extra =
            (out.is_present() || relocate.is_some()).then(|| task.clone_unshared().into_raw());
        out.set(extra.unwrap_or_default().cast());
        let result = dependencies::submit(pool, task, dependencies, &options);
        if let Some(extra) = extra.filter(|_| result.is_err() || !out.is_present()) {
            let extra = TaskRef::from_raw(extra);
            out.set(ptr::null_mut());
            if let Some(relocate) = relocate.filter(|_| result.is_err()) {
                without_cancellation(|| relocate(arg, extra.arg()));
            }
        }
        result
    }
}
