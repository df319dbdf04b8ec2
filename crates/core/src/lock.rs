//! Locking that outlives a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// One call's panic must not fail every later call, so a poisoned lock is taken all the same.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
