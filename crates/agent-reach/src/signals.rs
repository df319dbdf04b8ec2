//! Ctrl-C and SIGTERM. The first lets running calls end, since a write that is cut off is in doubt; the second does not.

use std::io;

use tokio::sync::oneshot;

/// What shells report for a command that was interrupted.
const INTERRUPTED: i32 = 130;

/// From now on a signal does not end the process, but completes this future.
pub(crate) fn catch() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    let mut signals = Signals::new()?;
    let (told, stop) = oneshot::channel::<()>();
    tokio::spawn(async move {
        signals.next().await;
        tracing::info!("stopping once the running calls have ended; a second signal stops at once");
        drop(told);
        signals.next().await;
        std::process::exit(INTERRUPTED)
    });
    Ok(async { _ = stop.await })
}

#[cfg(unix)]
struct Signals(tokio::signal::unix::Signal, tokio::signal::unix::Signal);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
