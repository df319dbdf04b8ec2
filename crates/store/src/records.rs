//! What both stores do with a stored audit record: put it together for a page, encrypt an old one, and erase one.

use reach_core::{AuditRecord, Erased, Incomplete, PAGE_BYTES, StoreError, json, names};

use crate::chain::{Chain, Link, StoredRecord};
use crate::cipher::{Cipher, parse};
use crate::keys::Keys;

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
pub(crate) struct Amended {
    pub(crate) facts: String,
    pub(crate) content: Option<Vec<u8>>,
    pub(crate) amendment: Option<Vec<u8>>,
}

/// `stored`, which comes after `last`, with its content encrypted; or nothing, if it is no sound record of a call in format 1.
pub(crate) fn encrypted(keys: &Keys, last: &Link, stored: &StoredRecord<'_>) -> Result<Option<Amended>, StoreError> {
    let is_in_clear = stored.content.is_none() && stored.amendment.is_none() && keys.chain.follows(last, stored);
    let record = parse::<AuditRecord>(stored.facts).ok().filter(|record| is_in_clear && record.call_id.is_some());
    let Some(mut record) = record else { return Ok(None) };
    let text = record.to_text();
    let content = keys.cipher.seal_content(&text)?;
    let amendment = keys.chain.amendment(last, &stored.link, text.facts.as_bytes(), content.as_deref());
    Ok(Some(Amended { facts: text.facts, content, amendment: Some(amendment) }))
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
    ) -> Result<Option<Amended>, StoreError> {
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
        let amendment =
            chain.follows(last, stored).then(|| chain.amendment(last, &stored.link, facts.as_bytes(), None));
        Ok(Some(Amended { facts, content: None, amendment }))
    }
}
