//! What both stores do with a stored audit record: put it together for a page, and erase it.

use reach_core::{AuditRecord, Erased, Incomplete, PAGE_BYTES, StoreError, json, names};

use crate::chain::{Chain, Link, StoredRecord};
use crate::cipher::{Cipher, parse};

/// Content up to this size always fits into a page, and is fetched together with its facts.
pub(crate) const SMALL_CONTENT: usize = 8 << 10;

/// Bounds the bytes in one page of records.
pub(crate) struct PageRoom(usize);

impl PageRoom {
    pub(crate) fn new() -> Self {
        Self(PAGE_BYTES)
    }

    /// Whether content of this `size` goes into the page. The first large one always does, so that paging moves on.
    pub(crate) fn takes(&mut self, size: usize) -> bool {
        if size <= SMALL_CONTENT {
            return true;
        }
        let has_room = self.0 > 0;
        self.0 = self.0.saturating_sub(size);
        has_room
    }
}

/// The record at `seq`, without its content unless the page has taken that.
pub(crate) fn open(
    cipher: &Cipher,
    seq: i64,
    facts: &[u8],
    content: Option<&[u8]>,
    is_taken: bool,
) -> Result<AuditRecord, StoreError> {
    let mut record = AuditRecord { seq: Some(seq), ..parse(facts)? };
    if !is_taken {
        return Ok(record.without_content(Incomplete::PageFull));
    }
    if let Some(sealed) = content {
        let content = cipher.open_content(record.call_id.as_deref().unwrap_or_default(), sealed)?;
        record.put_content(content);
    }
    Ok(record)
}

/// One user's erasure, as it goes through the records that have that name.
pub(crate) struct Erasure {
    /// The name as records have it.
    pub(crate) user: String,
    tenant: Option<String>,
    pub(crate) done: Erased,
}

/// What is stored in the place of a record.
pub(crate) struct Remains {
    pub(crate) facts: String,
    pub(crate) erasure: Option<Vec<u8>>,
}

impl Erasure {
    pub(crate) fn new(user: &str, tenant: Option<&str>) -> Self {
        Self { user: names::recorded(user), tenant: tenant.map(str::to_owned), done: Erased::default() }
    }

    /// What is left of `stored`, which comes after `last`; or nothing, if it is to stay as it is.
    pub(crate) fn remains(
        &mut self,
        chain: &Chain,
        last: &Link,
        stored: &StoredRecord<'_>,
    ) -> Result<Option<Remains>, StoreError> {
        let record: AuditRecord = parse(stored.facts)?;
        if record.tenant != self.tenant {
            self.done.namesakes.insert(record.tenant);
            return Ok(None);
        }
        self.done.records += 1;
        if record.incomplete == Some(Incomplete::Erased) {
            return Ok(None);
        }
        let facts = json::compact(&record.without_content(Incomplete::Erased));
        // A record that has been tampered with is erased too, but nothing vouches for it, so `verify` still finds it.
        let erasure = chain.follows(last, stored).then(|| chain.erasure(last, &stored.link, facts.as_bytes()));
        Ok(Some(Remains { facts, erasure }))
    }
}
