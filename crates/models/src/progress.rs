//! Tells how far long work has come, in the log.

pub(crate) struct Progress {
    what: String,
    total: u64,
    done: u64,
}

impl Progress {
    pub(crate) fn start(what: String, total: u64) -> Self {
        tracing::info!("{what}");
        Self { what, total: total.max(1), done: 0 }
    }

    /// Logs each tenth that is completed.
    pub(crate) fn advance(&mut self, amount: usize) {
        let tenths = |done: u64| done * 10 / self.total;
        let before = tenths(self.done);
        let after = tenths(self.done + amount as u64);
        if before < after && after <= 10 {
            tracing::info!("{}: {}%", self.what, after * 10);
        }
        self.done += amount as u64;
    }
}
