//! A call's values as those see them who may not see its secrets: masked just as in its record.

use serde_json::Value;

use crate::{AuditRecord, Call, Repair, redaction};

impl Call {
    /// Its arguments without credentials and sensitive values.
    pub fn discreet_arguments(&self) -> Value {
        let mut record = AuditRecord { arguments: self.arguments.clone(), ..AuditRecord::default() };
        redaction::redact(&mut record, self);
        record.arguments
    }

    /// The same for its repairs.
    pub fn discreet_repairs(&self) -> Vec<Repair> {
        let mut record =
            AuditRecord { arguments: self.arguments.clone(), repairs: self.repairs.clone(), ..AuditRecord::default() };
        redaction::redact(&mut record, self);
        record.repairs
    }

    /// The same for another `value` that is shown beside them.
    pub fn discreet(&self, value: Value) -> Value {
        let mut record = AuditRecord {
            arguments: self.arguments.clone(),
            requested_arguments: Some(value),
            ..AuditRecord::default()
        };
        redaction::redact(&mut record, self);
        record.requested_arguments.unwrap_or_default()
    }
}
