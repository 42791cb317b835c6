//! Slurm's lists: those that we lend it, and those that it gives us.

use std::marker::PhantomData;
use std::ptr;

use super::{Libslurm, Pointer};

/// Destroyed on drop, with the items that Slurm made for it.
pub(super) struct List<'a> {
    slurm: &'static Libslurm,
    raw: Pointer,
    items: PhantomData<&'a ()>,
}

impl<'a> List<'a> {
    /// A list of pointers to `items`, which Slurm will only read.
    pub fn lend<T: ?Sized + 'a>(slurm: &'static Libslurm, items: impl IntoIterator<Item = &'a T>) -> Self {
        // SAFETY: with no destructor the list never frees an item, and `'a` keeps them alive.
        unsafe {
            let raw = (slurm.slurm_list_create)(None);
            for item in items {
                (slurm.slurm_list_append)(raw, ptr::from_ref(item).cast_mut().cast());
            }
            Self { slurm, raw, items: PhantomData }
        }
    }

    /// # Safety
    /// `raw` is null, or a list that is now ours.
    pub unsafe fn adopt(slurm: &'static Libslurm, raw: Pointer) -> Option<Self> {
        (!raw.is_null()).then(|| Self { slurm, raw, items: PhantomData })
    }

    pub fn raw<T>(&self) -> *mut T {
        self.raw.cast()
    }

    /// # Safety
    /// The items are of type `T`.
    pub unsafe fn items<T>(&self) -> Vec<&T> {
        // SAFETY: the list is live while it is borrowed, and the caller vouches for the type.
        unsafe { items(self.slurm, self.raw) }
    }
}

impl Drop for List<'_> {
    fn drop(&mut self) {
        // SAFETY: the list is ours, and is not used again.
        unsafe { (self.slurm.slurm_list_destroy)(self.raw) }
    }
}

/// # Safety
/// `list` is null, or a list of `T` that lives for `'a`.
pub(super) unsafe fn items<'a, T>(slurm: &Libslurm, list: Pointer) -> Vec<&'a T> {
    if list.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller's promise; the cursor ends before the list does.
    unsafe {
        let cursor = (slurm.slurm_list_iterator_create)(list);
        let items = std::iter::from_fn(|| (slurm.slurm_list_next)(cursor).cast::<T>().as_ref()).collect();
        (slurm.slurm_list_iterator_destroy)(cursor);
        items
    }
}
