//! The audit log as keyed hash chains: without the key, no record can be changed, removed, moved or added unseen.
//!
//! SQLite has only the chain 0. Each chain starts from its own number, so no record fits into another.

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reach_core::{Checkpoint, StoreError, Verification, json};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::cipher::{Cipher, parse};
use crate::digest::Digest;

const PROGRESS_EVERY: u64 = 500_000;

const BLINDED_BYTES: usize = 16;

/// How many records are pruned in one commit.
pub(crate) const BATCH: i64 = 1000;

pub(crate) struct Chain {
    key: Hmac<Sha256>,
    cipher: Cipher,
}

/// A record's position in a chain, and the MAC of the chain up to it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) seq: i64,
    pub(crate) mac: Vec<u8>,
}

/// A record as a store has it.
pub(crate) struct StoredRecord<'a> {
    pub(crate) link: Link,
    /// JSON. In format 1 it is the whole record.
    pub(crate) facts: &'a [u8],
    /// Sealed.
    pub(crate) content: Option<&'a [u8]>,
    /// Set if the record has been erased or encrypted since. Its `link` no longer fits it then, so this vouches for both.
    pub(crate) amendment: Option<&'a [u8]>,
}

/// An end of a chain, whose link is stored encrypted so that it cannot be moved.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// The last pruned record, from which the chain goes on.
    Start,
    End,
}

/// Follows chains from end to end, and stops at the first fault.
pub(crate) struct Walk<'a> {
    chain: &'a Chain,
    checkpoint: Option<Checkpoint>,
    progress: fn(u64),
    number: i32,
    last: Link,
    found: Verification,
}

impl Link {
    pub(crate) fn before_first(number: i32) -> Self {
        let mac = if number == 0 { Vec::new() } else { number.to_be_bytes().into() };
        Self { seq: 0, mac }
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint { seq: self.seq, mac: hex::encode(&self.mac), ..Checkpoint::default() }
    }
}

impl Mark {
    fn label(self, number: i32) -> String {
        match (self, number) {
            (Self::Start, 0) => "start of the audit log".to_owned(),
            (Self::Start, _) => format!("start of the audit log's chain {number}"),
            (Self::End, _) => format!("end of the audit log's chain {number}"),
        }
    }
}

impl Chain {
    pub(crate) fn new(key: [u8; 32], cipher: Cipher) -> Self {
        let mut block = [0; 64];
        block[..key.len()].copy_from_slice(&key);
        Self { key: Hmac::new(&block.into()), cipher }
    }

    // Each kind of MAC begins with other bytes: a place, or a word that no place will reach.
    pub(crate) fn next(&self, last: &Link, facts: &[u8], content: Option<&[u8]>) -> Link {
        let seq = last.seq.saturating_add(1);
        let of_facts = self.mac(&[&seq.to_be_bytes(), &last.mac, facts]);
        let mac = match content {
            Some(content) => self.mac(&[b"content ", &of_facts, content]),
            None => of_facts,
        };
        Link { seq, mac }
    }

    /// What says that the record at `link`, which followed `last`, now has these `facts` and this `content`.
    pub(crate) fn amendment(&self, last: &Link, link: &Link, facts: &[u8], content: Option<&[u8]>) -> Vec<u8> {
        self.mac(&[b"amended ", &self.next(last, facts, content).mac, &link.mac])
    }

    /// Whether `record` is the one that was written after `last`, or what the gateway has made of that one.
    pub(crate) fn follows(&self, last: &Link, record: &StoredRecord<'_>) -> bool {
        let StoredRecord { link, facts, content, amendment } = record;
        let Some(amendment) = amendment else { return *link == self.next(last, facts, *content) };
        link.seq == last.seq.saturating_add(1) && *amendment == self.amendment(last, link, facts, *content)
    }

    /// A short digest of `name` that only the holder of the keys can make, or check a guess against.
    pub(crate) fn blind(&self, name: &str) -> Vec<u8> {
        let mut digest = self.mac(&[b"blinded ", name.as_bytes()]);
        digest.truncate(BLINDED_BYTES);
        digest
    }

    fn mac(&self, parts: &[&[u8]]) -> Vec<u8> {
        let mut mac = self.key.clone();
        for part in parts {
            mac.update(part);
        }
        mac.finalize().into_bytes().to_vec()
    }

    pub(crate) fn seal(&self, mark: Mark, number: i32, link: &Link) -> Result<Vec<u8>, StoreError> {
        self.cipher.seal(&mark.label(number), json::compact(link).as_bytes())
    }

    pub(crate) fn open(&self, mark: Mark, number: i32, sealed: &[u8]) -> Result<Link, StoreError> {
        self.cipher.open_json(&mark.label(number), sealed)
    }

    /// Whether the record after `start` is from before `from`. Pruning stops at a break, so that a backdated record cannot have the evidence removed.
    pub(crate) fn may_prune(&self, start: &Link, record: &StoredRecord<'_>, from: Timestamp) -> bool {
        self.follows(start, record) && parse::<Digest>(record.facts).is_ok_and(|record| record.at < from)
    }

    pub(crate) fn walk(&self, checkpoint: Option<Checkpoint>, progress: fn(u64)) -> Walk<'_> {
        Walk { chain: self, checkpoint, progress, number: 0, last: Link::default(), found: Verification::default() }
    }
}

impl Walk<'_> {
    pub(crate) fn is_sound(&self) -> bool {
        self.found.fault.is_none()
    }

    pub(crate) fn place(&self) -> i64 {
        self.last.seq
    }

    /// Begins the chain `number` at its sealed start.
    pub(crate) fn begin(&mut self, number: i32, start: &[u8]) {
        self.number = number;
        self.last = match self.chain.open(Mark::Start, number, start) {
            Ok(link) => link,
            Err(error) => {
                self.fail(error.to_string());
                Link::default()
            }
        };
        self.found.pruned_to += self.last.seq;
        self.found.is_past_checkpoint |= self.expected().is_some_and(|expected| expected.seq < self.last.seq);
        self.compare();
    }

    pub(crate) fn step(&mut self, record: StoredRecord<'_>) {
        let expected = self.last.seq.saturating_add(1);
        let found = record.link.seq;
        if found != expected {
            self.fail(format!("record {expected} is missing: the next one is {found}"));
        } else if !self.chain.follows(&self.last, &record) {
            self.fail(format!("record {found} was changed or moved"));
        } else {
            self.last = record.link;
            self.found.records += 1;
            self.compare();
            if self.found.records.is_multiple_of(PROGRESS_EVERY) {
                (self.progress)(self.found.records);
            }
        }
    }

    /// Ends the chain, at its sealed end if the store keeps one.
    pub(crate) fn end(&mut self, sealed: Option<&[u8]>) {
        let last = self.last.seq;
        if let Some(expected) = self.expected()
            && expected.seq > last
        {
            let reached = expected.seq;
            self.fail(format!("the log ends at record {last}, but reached {reached}: its tail was cut"));
        }
        match sealed.map(|sealed| self.chain.open(Mark::End, self.number, sealed)) {
            Some(Err(error)) => self.fail(error.to_string()),
            Some(Ok(end)) if end != self.last => {
                self.fail(format!("the records end at {last}, but {} were written", end.seq))
            }
            _ => {}
        }
        if self.number == 0 {
            self.found.checkpoint = self.last.checkpoint();
        } else if last > 0 {
            self.found.checkpoint.chains.insert(self.number, self.last.checkpoint());
        }
    }

    pub(crate) fn fail(&mut self, fault: String) {
        let number = self.number;
        self.found.fault.get_or_insert(if number == 0 { fault } else { format!("in chain {number}, {fault}") });
    }

    pub(crate) fn finish(mut self) -> Verification {
        let mut expected = self.checkpoint.iter().flat_map(|checkpoint| checkpoint.chains.keys());
        if let Some(gone) = expected.find(|number| !self.found.checkpoint.chains.contains_key(number)) {
            self.found.fault.get_or_insert(format!("the checkpoint has a chain {gone}, and the log has none"));
        }
        self.found
    }

    /// What the given checkpoint says of the current chain.
    fn expected(&self) -> Option<&Checkpoint> {
        let checkpoint = self.checkpoint.as_ref()?;
        if self.number == 0 { Some(checkpoint) } else { checkpoint.chains.get(&self.number) }
    }

    /// Fails if the walk stands at the checkpoint's record, and its MAC is another.
    fn compare(&mut self) {
        let Some(expected) = self.expected() else { return };
        if expected.seq == self.last.seq && expected.mac != hex::encode(&self.last.mac) {
            self.fail(format!("record {} is not the checkpoint's: the log was cut or replaced", self.last.seq));
        }
    }
}
