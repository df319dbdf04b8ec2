//! The functions that expressions have beyond CEL's own: `sum`, `min`, `max` and `flatten` of a list, `days`, and `timestamp` in a zone.

use std::cmp::Ordering;

use cel::common::types::{
    CelDouble, CelDuration, CelInt, CelList, CelString, CelTimestamp, INT_TYPE, LIST_TYPE, STRING_TYPE,
};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use reach_core::json::fixed_point;

use super::metering::{Computed, Operands, wrong_type};

/// Decimals with up to so many places are summed exactly.
const EXACT_PLACES: u32 = 12;

pub(super) fn extension(library: &mut Env) -> Result<(), DeclarationError> {
    library.add_member_overload("sum", "list.sum()", LIST_TYPE, Vec::new(), sum)?;
    library.add_member_overload("min", "list.min()", LIST_TYPE, Vec::new(), |list| extreme(&list, Ordering::Less))?;
    library
        .add_member_overload("max", "list.max()", LIST_TYPE, Vec::new(), |list| extreme(&list, Ordering::Greater))?;
    library.add_member_overload("flatten", "list.flatten()", LIST_TYPE, Vec::new(), flatten)?;
    library.add_overload("days", "days(int)", vec![INT_TYPE], days)?;
    library.add_overload("timestamp", "timestamp(string,string)", vec![STRING_TYPE, STRING_TYPE], timestamp_in_zone)
}

/// `moment` as a value of CEL.
pub(super) fn timestamp_of(moment: Timestamp) -> Option<CelTimestamp> {
    let since_1970 = chrono::TimeDelta::milliseconds(moment.as_millisecond());
    Some(chrono::DateTime::UNIX_EPOCH.checked_add_signed(since_1970)?.fixed_offset().into())
}

/// The sum of whole numbers is whole. Other numbers are added as decimals, so that 0.1 and 0.2 make 0.3, as prices do.
fn sum<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let items = operands[0].downcast_ref::<CelList>().ok_or_else(wrong_type)?.inner();
    let whole = |item: &dyn Val| item.downcast_ref::<CelInt>().map(|number| *number.inner());
    if let Some(numbers) = items.iter().map(|item| whole(item.as_ref())).collect::<Option<Vec<i64>>>() {
        let total = numbers.into_iter().try_fold(0, i64::checked_add).ok_or_else(wrong_type)?;
        return Ok(CowVal::owned(CelInt::from(total)));
    }
    let decimal = |item: &dyn Val| {
        let of_double = item.downcast_ref::<CelDouble>().map(|number| *number.inner());
        of_double.or_else(|| whole(item).map(|number| number as f64))
    };
    let numbers: Vec<f64> =
        items.iter().map(|item| decimal(item.as_ref())).collect::<Option<_>>().ok_or_else(wrong_type)?;
    let total = decimal_sum(&numbers).unwrap_or_else(|| numbers.iter().sum());
    Ok(CowVal::owned(CelDouble::from(total)))
}

fn decimal_sum(numbers: &[f64]) -> Option<f64> {
    let mut total = 0_i128;
    for number in numbers {
        let (units, _) = fixed_point(&format!("{number:e}"), EXACT_PLACES).filter(|(_, is_exact)| *is_exact)?;
        total = total.checked_add(units)?;
    }
    format!("{total}e-{EXACT_PLACES}").parse().ok()
}

/// The item that is `wanted` against all others. An empty list has none.
fn extreme<'b, 'v>(operands: &Operands<'b, 'v>, wanted: Ordering) -> Computed<'b, 'v> {
    let items = operands[0].downcast_ref::<CelList>().ok_or_else(wrong_type)?.inner();
    let mut best = items.first().ok_or_else(wrong_type)?;
    for item in items {
        if item.as_comparer().ok_or_else(wrong_type)?.compare(best.as_ref())? == wanted {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone_as_boxed()))
}

/// The items of the lists in a list.
fn flatten<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let mut items = Vec::new();
    for list in operands[0].downcast_ref::<CelList>().ok_or_else(wrong_type)?.inner() {
        let inner = list.downcast_ref::<CelList>().ok_or_else(wrong_type)?.inner();
        items.extend(inner.iter().map(|item| item.clone_as_boxed()));
    }
    Ok(CowVal::owned(CelList::from(items)))
}

/// So many times 24 hours. CEL's own durations have no unit above the hour.
fn days<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let count = operands[0].downcast_ref::<CelInt>().ok_or_else(wrong_type)?;
    let length = chrono::TimeDelta::try_days(*count.inner()).ok_or_else(wrong_type)?;
    Ok(CowVal::owned(CelDuration::from(length)))
}

/// A day, or a time without an offset, as it is read in an IANA zone. A time that has an offset keeps it.
fn timestamp_in_zone<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let text = |position: usize| operands[position].downcast_ref::<CelString>().map(CelString::inner);
    let read = || {
        let zone = TimeZone::get(text(1)?).ok()?;
        let written = text(0)?;
        let local = || zone.to_timestamp(written.parse::<DateTime>().ok()?).ok();
        timestamp_of(written.parse().ok().or_else(local)?)
    };
    Ok(CowVal::owned(read().ok_or_else(wrong_type)?))
}
