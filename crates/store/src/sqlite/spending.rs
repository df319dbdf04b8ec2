//! What has been spent of each budget.

use reach_core::Charge;
use rusqlite::{Connection, OptionalExtension, params};

/// Makes all of the charges; or none, and gives the one that does not fit. A refund always fits.
pub(crate) fn charge(connection: &Connection, charges: &[Charge]) -> rusqlite::Result<Option<Charge>> {
    for charge in charges.iter().filter(|charge| charge.amount > 0) {
        let mut select = connection.prepare_cached("SELECT spent FROM spending WHERE account = ?1")?;
        let spent: i64 = select.query_row([&charge.account], |row| row.get(0)).optional()?.unwrap_or(0);
        if spent.saturating_add(charge.amount) > charge.limit {
            return Ok(Some(charge.clone()));
        }
    }
    for Charge { account, amount, ends_at, .. } in charges {
        let add = "INSERT INTO spending (account, spent, ends_at) VALUES (?1, max(?2, 0), ?3)
            ON CONFLICT DO UPDATE SET spent = max(spent + ?2, 0), ends_at = max(ends_at, ?3)";
        connection.prepare_cached(add)?.execute(params![account, amount, ends_at.as_millisecond()])?;
    }
    Ok(None)
}
