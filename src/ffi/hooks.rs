//! A config's function pointers, as the pool's hooks.

use std::ffi::c_void;

use super::{
    boundary::parse_enum,
    config::{bobbin_config, bobbin_task_fn},
    status::bobbin_status,
};
use crate::{
    config::Rejection,
    error::{Ending, Result, error},
    heap::try_box,
    pool::hooks::{Hooks, HostLock, UserData},
    sys::thread::{Runnable, run_raw},
    task::Call,
};

type EndingHook =
    unsafe extern "C-unwind" fn(*mut c_void, bobbin_task_fn, *mut c_void, bobbin_status);

fn box_hook<T>(hook: T) -> Result<Box<T>> {
    try_box(hook).ok_or(error!(NoMemory, "out of memory for a hook"))
}

impl bobbin_config {
    /// # Safety
    /// Each hook must be sound to call with `context`, on any thread, until the pool terminates.
    #[allow(clippy::undocumented_unsafe_blocks, reason = "each is guaranteed by the caller")]
    pub(super) unsafe fn create_hooks(&self) -> Result<Hooks> {
        let context = UserData(self.context);
        let context = move || { context }.0;
        let mut hooks = Hooks { source: Some(box_hook(*self)?), ..Hooks::default() };
        if let Some(hook) = self.thread_factory {
            hooks.thread_factory = Some(box_hook(move |runnable: Runnable| unsafe {
                runnable.start_with(|worker| hook(context(), Some(run_raw), worker) == 0)
            })?);
        }
        if let Some(hook) = self.on_thread_start {
            let call_hook = move |index: usize| UserData(unsafe { hook(context(), index as i32) });
            hooks.on_thread_start = Some(box_hook(call_hook)?);
        }
        if let Some(hook) = self.on_thread_stop {
            hooks.on_thread_stop = Some(box_hook(move |index: usize, local: UserData| unsafe {
                hook(context(), index as i32, local.0)
            })?);
        }
        if let Some(hook) = self.before_task {
            let call_hook =
                move |call: Call| unsafe { hook(context(), Some(call.function), call.arg) };
            hooks.before_task = Some(box_hook(call_hook)?);
        }
        let box_ending_hook = |hook: EndingHook| {
            box_hook(move |call: Call, ending: Ending| unsafe {
                hook(context(), Some(call.function), call.arg, ending.to_status())
            })
        };
        if let Some(hook) = self.after_task {
            hooks.after_task = Some(box_ending_hook(hook)?);
        }
        if let Some(hook) = self.on_unrun {
            hooks.on_unrun = Some(box_ending_hook(hook)?);
        }
        if let Some(hook) = self.on_reject {
            hooks.on_reject = Some(box_hook(move |call: Call| {
                let policy = unsafe { hook(context(), Some(call.function), call.arg) };
                parse_enum!(policy, Rejection::ALL, "the result of on_reject", "BOBBIN_REJECT_")
            })?);
        }
        if let Some(hook) = self.on_terminated {
            hooks.on_terminated = Some(box_hook(move || unsafe { hook(context()) })?);
        }
        hooks.host_lock = match (
            self.host_lock_task,
            self.host_lock_acquire,
            self.host_lock_release,
        ) {
            (Some(function), Some(acquire), Some(release)) => Some(HostLock {
                function_address: function as usize,
                acquire: box_hook(move || unsafe { acquire() })?,
                release: box_hook(move |token| unsafe { release(token) })?,
            }),
            (None, None, None) => None,
            _ => {
                return Err(error!(
                    Invalid,
                    "host_lock_task, host_lock_acquire and host_lock_release must be set together"
                ));
            }
        };
        Ok(hooks)
    }
}
