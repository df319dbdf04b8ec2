//! What one process knows of the calls that pass through it, and by which it holds some back.

mod breaker;
mod gates;
mod loops;
mod rates;
mod retries;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use breaker::{Health, Pass};
pub(crate) use gates::{Lane, Places};

#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) breakers: breaker::Breakers,
    pub(crate) gates: gates::Gates,
    pub(crate) loops: loops::Loops,
    pub(crate) rates: rates::Rates,
    pub(crate) retries: retries::Retries,
}

impl Traffic {
    /// Forgets what no longer matters. Callers choose some of the keys, so the tables would only grow.
    pub(crate) fn tidy(&self) {
        self.loops.tidy();
        self.rates.tidy();
    }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
