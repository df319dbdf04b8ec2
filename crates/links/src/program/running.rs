//! A program that has been started, and how it ends.

use reach_core::text::clip;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr};
use tokio::task::JoinHandle;

use crate::fault::Fault;
use crate::masking::SecretMasker;

/// How much of the end of stderr is kept, and how many characters from each end of that are told.
const KEPT_STDERR: usize = 16 << 10;
const TOLD_STDERR: usize = 400;

/// A program that is ended, with all that it has started, when this is dropped.
pub(crate) struct Running {
    supervisor: Child,
    stderr: JoinHandle<Vec<u8>>,
    masker: SecretMasker,
}

/// How a program ended.
pub(crate) struct Exit {
    pub(crate) code: Option<i32>,
    /// The end of its stderr, without secrets.
    pub(crate) last_words: String,
}

impl Running {
    pub(super) fn new(mut supervisor: Child, masker: SecretMasker) -> Self {
        Self { stderr: tokio::spawn(drain(supervisor.stderr.take())), supervisor, masker }
    }

    pub(crate) fn stop(&mut self) {
        reach_sandbox::stop(&mut self.supervisor);
    }

    /// Waits for the end of a program that did start.
    pub(crate) async fn exit(&mut self) -> Result<Exit, Fault> {
        let code = self.supervisor.wait().await.ok().and_then(|status| status.code());
        let stderr = (&mut self.stderr).await.unwrap_or_default();
        let stderr = self.masker.mask_message(&String::from_utf8_lossy(&stderr));
        if let Some(why) = reach_sandbox::why_not_started(code, &stderr) {
            return Err(Fault::Misconfigured(why.to_owned()));
        }
        // Some runtimes give the cause first and its trace after it, and others the other way round.
        let stderr = stderr.trim();
        let end = stderr.char_indices().nth_back(TOLD_STDERR).map_or(0, |(start, _)| start);
        Ok(Exit { code, last_words: clip(&stderr[..end], TOLD_STDERR) + &stderr[end..] })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.code {
            Some(code) => write!(formatter, "the program ended with code {code}. {}", self.last_words),
            None => write!(formatter, "the program was killed. {}", self.last_words),
        }
    }
}

/// Reads all of stderr, and gives its end. A program whose stderr nobody reads would stall once the pipe is full.
async fn drain(stderr: Option<ChildStderr>) -> Vec<u8> {
    let Some(mut stderr) = stderr else { return Vec::new() };
    let mut kept = Vec::with_capacity(2 * KEPT_STDERR);
    let mut is_cut = false;
    while stderr.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        if kept.len() > KEPT_STDERR {
            kept.drain(..kept.len() - KEPT_STDERR);
            is_cut = true;
        }
    }
    if !is_cut {
        return kept;
    }
    // The first line may begin in the middle of a secret.
    let start = kept.iter().position(|byte| *byte == b'\n').map_or(KEPT_STDERR / 2, |end| end.min(KEPT_STDERR / 2));
    kept.split_off(start)
}
