//! Fallible heap allocation. The standard `Box` and `Arc` abort the process when memory runs out,
//! which a library inside another program must not do.

use std::{
    alloc::{self, Layout},
    mem::{self, ManuallyDrop},
    ops::Deref,
    ptr::NonNull,
    sync::atomic::{AtomicUsize, Ordering::*},
};

/// Moves `value` to the heap, or drops it and returns `None`.
pub fn try_box<T>(value: T) -> Option<Box<T>> {
    if size_of::<T>() == 0 {
        return Some(Box::new(value));
    }
    // SAFETY: the layout is that of `T` and is not empty, as both calls require.
    unsafe {
        let pointer = NonNull::new(alloc::alloc(Layout::new::<T>()))?.cast::<T>();
        pointer.write(value);
        Some(Box::from_raw(pointer.as_ptr()))
    }
}

/// Collects `items` with one allocation.
pub fn try_collect<T>(items: impl ExactSizeIterator<Item = T>) -> Option<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(items.len()).ok()?;
    vector.extend(items);
    Some(vector)
}

/// Halves the capacity of a large `vector` once `needed_len` is under a quarter of it.
#[inline]
pub fn shrink_if_sparse<T>(vector: &mut Vec<T>, needed_len: usize) {
    const MIN_CAPACITY: usize = 256;
    let (len, capacity) = (vector.len(), vector.capacity());
    if capacity <= MIN_CAPACITY || needed_len.max(len) >= capacity / 4 {
        return;
    }
    const { assert!(size_of::<T>() > 0) };
    // SAFETY: a vector's buffer comes from the global allocator with this layout. `realloc` either
    // frees it, and then the old vector is forgotten, or fails and leaves it intact.
    unsafe {
        let layout = Layout::array::<T>(capacity).unwrap_unchecked();
        let new_size = capacity / 2 * size_of::<T>();
        let buffer = alloc::realloc(vector.as_mut_ptr().cast(), layout, new_size);
        if !buffer.is_null() {
            mem::forget(mem::replace(
                vector,
                Vec::from_raw_parts(buffer.cast(), len, capacity / 2),
            ));
        }
    }
}

/// An atomically reference-counted pointer with a fallible constructor and no weak references.
pub struct Arc<T: ?Sized>(NonNull<ArcInner<T>>);

/// The allocation behind an [`Arc`].
#[repr(C)]
pub struct ArcInner<T: ?Sized> {
    reference_count: AtomicUsize,
    value: T,
}

// SAFETY: as for `std::sync::Arc`.
unsafe impl<T: ?Sized + Send + Sync> Send for Arc<T> {}
// SAFETY: as for `std::sync::Arc`.
unsafe impl<T: ?Sized + Send + Sync> Sync for Arc<T> {}

impl<T> Arc<T> {
    pub fn try_new(value: T) -> Option<Self> {
        let inner = try_box(ArcInner { reference_count: AtomicUsize::new(1), value })?;
        Some(Self(NonNull::from(Box::leak(inner))))
    }
}

impl<T: ?Sized> Arc<T> {
    /// Returns the allocation's address. Unlike the `Arc`, it can be coerced to a trait object.
    #[inline]
    pub fn as_raw(this: &Self) -> NonNull<ArcInner<T>> {
        this.0
    }

    pub fn into_raw(this: Self) -> NonNull<ArcInner<T>> {
        ManuallyDrop::new(this).0
    }

    /// Returns a view of the `Arc` at `inner` that owns no reference.
    ///
    /// # Safety
    /// `inner` must come from [`Arc::as_raw`] or [`Arc::into_raw`], and stay alive while the result
    /// is used. Only the owner of a reference may take the `Arc` out of the `ManuallyDrop`.
    #[inline]
    pub unsafe fn borrow_raw(inner: NonNull<ArcInner<T>>) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self(inner))
    }

    /// Returns whether this is the only reference. If so, every use of the others happened before.
    pub fn is_unique(this: &Self) -> bool {
        this.inner().reference_count.load(Acquire) == 1
    }

    #[inline]
    fn inner(&self) -> &ArcInner<T> {
        // SAFETY: this reference keeps the allocation alive.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner().value
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    #[inline]
    fn clone(&self) -> Self {
        self.inner().reference_count.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    #[inline]
    fn drop(&mut self) {
        if self.inner().reference_count.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: that was the last reference to a leaked box.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}
