//! A thread's floating-point control state: rounding, flushing of subnormals and exception masks.

#[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;
use std::mem::MaybeUninit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FloatMode(Registers);

impl FloatMode {
    pub fn current() -> Self {
        let mut mode = MaybeUninit::uninit();
        Self::capture(&mut mode);
        // SAFETY: `capture` has initialized it.
        unsafe { mode.assume_init() }
    }

    /// Runs `work` in this mode, and then restores the thread's own.
    pub fn scope<R>(self, work: impl FnOnce() -> R) -> R {
        let previous = Self::current();
        self.apply();
        let result = work();
        previous.apply();
        result
    }
}

cfg_select! {
    any(target_arch = "x86", target_arch = "x86_64") => {
        /// MXCSR and the x87 control word.
        type Registers = (u32, u16);

        impl FloatMode {
            #[inline]
            pub fn capture(mode: &mut MaybeUninit<Self>) {
                // SAFETY: the two instructions write only the two fields.
                unsafe {
                    asm!(
                        "stmxcsr [{0} + {mxcsr}]",
                        "fnstcw [{0} + {control_word}]",
                        in(reg) mode.as_mut_ptr(),
                        mxcsr = const std::mem::offset_of!(Self, 0.0),
                        control_word = const std::mem::offset_of!(Self, 0.1),
                        options(nostack, preserves_flags),
                    );
                }
            }

            /// Sets the control bits, and keeps the thread's accrued exception flags.
            pub fn apply(self) {
                const EXCEPTION_FLAGS: u32 = 0x3F;
                let current = Self::current();
                let mxcsr = self.0.0 & !EXCEPTION_FLAGS | current.0.0 & EXCEPTION_FLAGS;
                if (mxcsr, self.0.1) != current.0 {
                    // SAFETY: the values were read from these registers. The library's own
                    // arithmetic only estimates times, so any mode suits it.
                    unsafe {
                        asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &mxcsr, in(reg) &self.0.1, options(nostack));
                    }
                }
            }
        }
    }
    target_arch = "aarch64" => {
        /// FPCR.
        type Registers = u64;

        impl FloatMode {
            #[inline]
            pub fn capture(mode: &mut MaybeUninit<Self>) {
                let fpcr;
                // SAFETY: only reads the register.
                unsafe { asm!("mrs {}, fpcr", out(reg) fpcr, options(nostack, preserves_flags)) };
                mode.write(Self(fpcr));
            }

            pub fn apply(self) {
                if self != Self::current() {
                    // SAFETY: the value was read from this register.
                    unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack, preserves_flags)) };
                }
            }
        }
    }
    _ => {
        /// The rounding direction, which is all that ISO C exposes.
        type Registers = std::ffi::c_int;

        #[link(name = "m")]
        unsafe extern "C" {
            safe fn fegetround() -> Registers;
            fn fesetround(direction: Registers) -> std::ffi::c_int;
        }

        impl FloatMode {
            pub fn capture(mode: &mut MaybeUninit<Self>) {
                mode.write(Self(fegetround()));
            }

            pub fn apply(self) {
                // SAFETY: the value came from `fegetround`.
                unsafe { fesetround(self.0) };
            }
        }
    }
}
