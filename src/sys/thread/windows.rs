//! Starting and joining a Windows thread.
//!
//! A thread needs the loader lock to exit, so `DllMain` cannot wait for that. Each thread therefore
//! signals an event once it has left this module's code, and a join under the lock waits for the event.

use std::{
    cell::Cell,
    ffi::c_void,
    os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle},
    ptr,
};

use windows_sys::Win32::{
    Foundation::{HANDLE, WAIT_TIMEOUT},
    System::Threading::{
        CREATE_SUSPENDED, CreateThread, GetCurrentThreadId, GetThreadId, ResumeThread,
        STACK_SIZE_PARAM_IS_A_RESERVATION, SetEvent, WaitForMultipleObjects,
    },
};

use super::run_raw;
use crate::{
    heap::try_box,
    sys::{
        clock::Deadline,
        os::{event_fd::create_event, futex::to_timeout_ms, loader},
        thread_local::const_thread_local,
    },
};

/// A thread and its event.
#[derive(Clone, Copy)]
struct Handles {
    thread: HANDLE,
    event: HANDLE,
}

struct Start {
    runnable: *mut c_void,
    handles: Handles,
}

// The handles of this thread, until its `JoinHandle` closes them.
const_thread_local! { static OWN_HANDLES: Cell<Option<Handles>> = Cell::new(None); }

/// Starts a thread that passes `runnable` to [`run_raw`]. Returns false if the system refuses.
///
/// # Safety
/// As for [`run_raw`].
pub unsafe fn spawn(runnable: *mut c_void, stack_size: usize) -> bool {
    const FLAGS: u32 = CREATE_SUSPENDED | STACK_SIZE_PARAM_IS_A_RESERVATION;
    let Some(event) = create_event() else { return false };
    let handles = Handles { thread: ptr::null_mut(), event: ptr::null_mut() };
    let Some(start) = try_box(Start { runnable, handles }).map(Box::into_raw) else { return false };
    // SAFETY: the thread owns `start` once it is resumed.
    unsafe {
        let routine = Some(start_routine as _);
        let thread =
            CreateThread(ptr::null(), stack_size, routine, start.cast(), FLAGS, ptr::null_mut());
        if thread.is_null() {
            drop(Box::from_raw(start));
            return false;
        }
        (*start).handles = Handles { thread, event: event.into_raw_handle() };
        ResumeThread(thread);
    }
    true
}

/// Calls [`run_thread`], and signals its result with a tail call, after which the module may be
/// unloaded. The directives let an exception's search pass this frame.
#[unsafe(naked)]
unsafe extern "system" fn start_routine(start: *mut c_void) -> u32 {
    std::arch::naked_asm!(
        ".seh_proc {this}",
        "sub rsp, 40",
        ".seh_stackalloc 40",
        ".seh_endprologue",
        "call {run_thread}",
        "mov rcx, rax",
        "test rax, rax",
        "jz 2f",
        "mov rax, [rip + {set_event}]",
        "add rsp, 40",
        "rex64 jmp rax",
        "2:",
        "add rsp, 40",
        "ret",
        ".seh_endproc",
        this = sym start_routine,
        run_thread = sym run_thread,
        set_event = sym SET_EVENT,
    )
}

/// It may point to an import thunk, which jumps on before the event is signaled.
static SET_EVENT: unsafe extern "system" fn(HANDLE) -> i32 = SetEvent;

/// Returns the event to signal, or null if it has been closed.
unsafe extern "system-unwind" fn run_thread(start: *mut Start) -> HANDLE {
    // SAFETY: `spawn` passes its box and its runnable, once.
    unsafe {
        let Start { runnable, handles } = *Box::from_raw(start);
        OWN_HANDLES.set(Some(handles));
        run_raw(runnable);
    }
    OWN_HANDLES.get().map_or(ptr::null_mut(), |handles| handles.event)
}

/// The right to join one thread. Dropping it detaches the thread.
pub struct JoinHandle {
    thread: OwnedHandle,
    event: OwnedHandle,
}

impl JoinHandle {
    /// # Safety
    /// This thread must come from `Runnable::spawn`, and call this only once, from `ThreadMain::finish`.
    pub unsafe fn for_this_thread() -> Self {
        let Handles { thread, event } = OWN_HANDLES.get().expect("`spawn` started this thread");
        // SAFETY: nothing else closes the handles.
        let [thread, event] =
            [thread, event].map(|raw| unsafe { OwnedHandle::from_raw_handle(raw) });
        Self { thread, event }
    }

    /// Returns false if the thread is still running at `deadline`, or is the calling thread.
    pub fn join(&mut self, deadline: Deadline) -> bool {
        !self.is_calling_thread() && self.wait(loader::is_locked_by_this_thread(), deadline)
    }

    fn is_calling_thread(&self) -> bool {
        // SAFETY: `self` owns the handle.
        unsafe { GetThreadId(self.thread.as_raw_handle()) == GetCurrentThreadId() }
    }

    /// Returns whether the thread has exited by `deadline`, or with `accepts_event` has left the module.
    fn wait(&self, accepts_event: bool, deadline: Deadline) -> bool {
        let handles = [self.thread.as_raw_handle(), self.event.as_raw_handle()];
        let count = 1 + u32::from(accepts_event);
        loop {
            let timeout_ms = to_timeout_ms(deadline).max((!deadline.has_passed()).into());
            // SAFETY: `self` owns the handles.
            match unsafe { WaitForMultipleObjects(count, handles.as_ptr(), 0, timeout_ms) } {
                WAIT_TIMEOUT if deadline.has_passed() => return false,
                WAIT_TIMEOUT => {}
                _ => return true,
            }
        }
    }
}

impl Drop for JoinHandle {
    /// Keeps the thread from signaling a closed event. Another thread has been joined or has released
    /// its pool, so only its last instructions remain.
    fn drop(&mut self) {
        if self.is_calling_thread() {
            OWN_HANDLES.set(None);
        } else {
            self.wait(true, Deadline::NEVER);
        }
    }
}

/// Signals the event of a thread that a task has exited, which never returns to its start routine.
pub fn signal_abrupt_exit() {
    if let Some(handles) = OWN_HANDLES.get() {
        // SAFETY: the event stays open until it is signaled.
        unsafe { SetEvent(handles.event) };
    }
}
