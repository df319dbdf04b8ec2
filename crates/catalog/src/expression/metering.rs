//! Makes an expression count its own work. The `cel` crate has no limit on that, so the syntax tree is rewritten:
//! each operand passes through a function that charges for what is about to be done with it, and gives it back.
//!
//! The functions' names begin with `@`, so nobody can write them in an expression.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Context, DeclarationError, Env, ExecutionError};
use reach_core::work::{self, charge};

use super::{LIBRARY, patterns};

const READ: &str = "@read";
const MEASURE: &str = "@measure";
const COPY: &str = "@copy";
const KEY: &str = "@key";
const RANGE: &str = "@range";
const IN: &str = "@within";
const MATCHES: &str = "@matches";
const PRICED: &str = "@priced";

/// The methods whose work or result can be far larger than their operands together.
const MULTIPLYING: [&str; 6] = ["replace", "join", "split", "format", "indexOf", "lastIndexOf"];

/// A step pays for this many bytes of memory, so the limit on steps bounds memory too.
const BYTES_PER_STEP: usize = 4;

/// About what a value takes in memory, and what a map's table takes besides.
const VALUE_BYTES: usize = 40;
const TABLE_BYTES: usize = 160;

/// The longest that `format` writes a number.
const FORMATTED_BYTES: usize = 400;

pub(super) type Operands<'b, 'v> = Vec<CowVal<'b, 'v>>;
pub(super) type Computed<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// Adds the functions that a [metered](meter) expression calls.
pub(super) fn extension(library: &mut Env) -> Result<(), DeclarationError> {
    let functions: [(&str, usize, Function); 11] = [
        (READ, 1, read),
        (MEASURE, 1, measure),
        (COPY, 1, copy),
        (KEY, 1, key),
        (RANGE, 2, range),
        (IN, 2, is_in),
        (MATCHES, 2, matches),
        (PRICED, 2, priced),
        (PRICED, 3, priced),
        (PRICED, 4, priced),
        (PRICED, 5, priced),
    ];
    for (name, count, function) in functions {
        let types = (0..count).map(|_| DYN_TYPE).collect();
        library.add_overload(name, &format!("{name}/{count}"), types, function)?;
    }
    Ok(())
}

/// Rewrites `node` so that it charges for its work, and gives the steps of going through it once.
/// The regular expressions that are written out in it are added to `written`.
pub(super) fn meter(node: &mut IdedExpr, written: &mut Vec<String>) -> usize {
    let mut steps = 1;
    match &mut node.expr {
        Expr::Select(select) => steps += meter(&mut select.operand, written),
        Expr::Call(call) => {
            for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
                steps += 1 + meter(operand, written);
            }
            meter_call(call, written);
        }
        Expr::Comprehension(each) => {
            let per_item = meter(&mut each.loop_cond, written) + meter(&mut each.loop_step, written);
            steps += meter(&mut each.iter_range, written);
            let per_item = literal(LiteralValue::Int((per_item as i64).into()));
            each.iter_range = call_of(RANGE, vec![std::mem::take(&mut each.iter_range), per_item]);
        }
        Expr::List(list) => {
            for element in &mut list.elements {
                steps += 1 + meter(element, written);
                pass_through(COPY, element);
            }
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                let EntryExpr::MapEntry(pair) = &mut entry.expr else { continue };
                for part in [&mut pair.key, &mut pair.value] {
                    steps += 1 + meter(part, written);
                    pass_through(COPY, part);
                }
            }
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
    steps
}

fn meter_call(call: &mut CallExpr, written: &mut Vec<String>) {
    let count = call.args.len() + usize::from(call.target.is_some());
    let has_literal = call.args.iter().any(|operand| matches!(operand.expr, Expr::Literal(_)));
    match call.func_name.as_str() {
        operators::LOGICAL_AND
        | operators::LOGICAL_OR
        | operators::LOGICAL_NOT
        | operators::NOT_STRICTLY_FALSE
        | operators::CONDITIONAL => {}
        // Comparing ends with the shorter operand.
        operators::EQUALS | operators::NOT_EQUALS if has_literal => {}
        // The library appends to a macro's accumulator in place, but only if it finds the addition as it was parsed.
        operators::ADD if call.args.first().is_some_and(is_accumulator) => {}
        operators::ADD => pass_operands_through(COPY, call),
        operators::INDEX if let [_, index] = call.args.as_mut_slice() => pass_through(KEY, index),
        operators::IN => redirect(IN, call),
        "size" | "type" | "dyn" => pass_operands_through(MEASURE, call),
        "matches" if count == 2 => {
            if let Some(IdedExpr { expr: Expr::Literal(LiteralValue::String(pattern)), .. }) = call.args.last() {
                written.push(pattern.inner().to_owned());
            }
            redirect(MATCHES, call);
        }
        name if MULTIPLYING.contains(&name) && call.target.is_some() && count <= 4 => {
            let name = literal(LiteralValue::String(name.to_owned().into()));
            redirect(PRICED, call);
            call.args.insert(0, name);
        }
        _ => pass_operands_through(READ, call),
    }
}

fn is_accumulator(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name.starts_with('@'))
}

/// Makes `call` one of `function`, with its target as the first operand.
fn redirect(function: &str, call: &mut CallExpr) {
    call.func_name = function.to_owned();
    if let Some(target) = call.target.take() {
        call.args.insert(0, *target);
    }
}

fn pass_operands_through(function: &str, call: &mut CallExpr) {
    for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
        pass_through(function, operand);
    }
}

fn pass_through(function: &str, node: &mut IdedExpr) {
    *node = call_of(function, vec![std::mem::take(node)]);
}

fn call_of(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args }) }
}

fn literal(value: LiteralValue) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(value) }
}

/// Charges for a pass over all of the operand. Even arithmetic needs that, since its error holds a copy of it.
fn read<'b, 'v>(mut operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    charge(steps_to_read(operands[0].as_ref()));
    Ok(operands.swap_remove(0))
}

/// Charges for counting the operand's characters. A list or a map knows its size.
fn measure<'b, 'v>(mut operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    charge(work::of_text(text_of(operands[0].as_ref())));
    Ok(operands.swap_remove(0))
}

/// Charges for the memory of a copy of the operand.
fn copy<'b, 'v>(mut operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    charge(steps_to_copy(operands[0].as_ref()));
    Ok(operands.swap_remove(0))
}

/// Charges for looking the operand up. A fraction finds nothing, and the library's error for it copies the whole list.
fn key<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let decimal = operands[0].downcast_ref::<CelDouble>().map(|decimal| *decimal.inner());
    if decimal.is_some_and(|decimal| decimal.fract() != 0.0 || decimal.abs() >= i64::MAX as f64) {
        return Err(wrong_type());
    }
    read(operands)
}

/// Charges for a whole loop before it begins: for its body once per item, and for each item's copy.
fn range<'b, 'v>(mut operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let per_item = operands[1].downcast_ref::<CelInt>().map_or(0, |steps| *steps.inner() as usize);
    let items = operands[0].as_ref();
    charge(length_of(items).saturating_mul(per_item));
    charge(steps_to_read(items));
    Ok(operands.swap_remove(0))
}

/// The operator `in`, which goes through a list but finds a map's key at once.
fn is_in<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    const COMPARISONS_PER_STEP: usize = 4;
    let sought = operands[0].as_ref();
    let comparisons = operands[1].downcast_ref::<CelList>().map_or(0, |list| list.len());
    charge(steps_to_read(sought).saturating_mul(1 + comparisons / COMPARISONS_PER_STEP));
    let is_found = operands[1].as_container().ok_or_else(wrong_type)?.contains(sought)?;
    Ok(CowVal::owned(CelBool::from(is_found)))
}

/// The function `matches`. The library's own compiles the pattern anew for each text.
fn matches<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let text = operands[0].downcast_ref::<CelString>().ok_or_else(wrong_type)?;
    let pattern = operands[1].downcast_ref::<CelString>().ok_or_else(wrong_type)?;
    let is_match = patterns::is_match(pattern.inner(), text.inner()).ok_or_else(wrong_type)?;
    Ok(CowVal::owned(CelBool::from(is_match)))
}

/// Charges for the [multiplying](MULTIPLYING) method that the first operand names, and calls it with the others.
fn priced<'b, 'v>(mut operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let method = text_of(operands.remove(0).as_ref()).to_owned();
    charge(operands.iter().map(|operand| steps_to_read(operand.as_ref())).sum());
    charge(price_of(&method, &operands));

    let mut context = Context::with_env(LIBRARY.clone());
    let mut args = Vec::new();
    for (position, operand) in operands.into_iter().enumerate() {
        let name = format!("@{position}");
        context.add_variable_as_val(name.clone(), operand.into_owned());
        args.push(IdedExpr { id: 0, expr: Expr::Ident(name) });
    }
    let target = Some(Box::new(args.remove(0)));
    let call = IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: method, target, args }) };
    let result = cel::Value::resolve_val(&call, &context)?.into_owned();
    Ok(CowVal::Owned(result))
}

/// The steps that `method` takes beyond a pass over its `operands`.
fn price_of(method: &str, operands: &[CowVal<'_, '_>]) -> usize {
    const COMPARED_BYTES_PER_STEP: usize = 64;
    let text = |position: usize| operands.get(position).map_or("", |operand| text_of(operand.as_ref()));
    let occurrences = || text(0).matches(text(1)).count();
    match method {
        "replace" => occurrences().saturating_mul(text(2).len()) / BYTES_PER_STEP,
        "join" => length_of(operands[0].as_ref()).saturating_mul(text(1).len()) / BYTES_PER_STEP,
        "split" => occurrences() * VALUE_BYTES / BYTES_PER_STEP,
        "format" => operands.last().map_or(0, |list| count_of(list.as_ref())) * FORMATTED_BYTES / BYTES_PER_STEP,
        // The library compares the whole of what is sought at each place.
        _ => text(0).len().saturating_mul(4 + text(1).len()) / COMPARED_BYTES_PER_STEP,
    }
}

fn steps_to_read(value: &dyn Val) -> usize {
    sum_over(value, &|part| work::of_text(text_of(part)) + bytes_in(part) / BYTES_PER_STEP)
}

/// The steps that pay for the memory of a copy of `value`.
pub(super) fn steps_to_copy(value: &dyn Val) -> usize {
    let memory = |part: &dyn Val| {
        let table = if part.downcast_ref::<CelMap>().is_some() { TABLE_BYTES } else { 0 };
        VALUE_BYTES + table + text_of(part).len() + bytes_in(part)
    };
    sum_over(value, &memory) / BYTES_PER_STEP
}

fn count_of(value: &dyn Val) -> usize {
    sum_over(value, &|_| 1)
}

/// The sum of `weigh` over `value` and every key and value within it.
fn sum_over(value: &dyn Val, weigh: &dyn Fn(&dyn Val) -> usize) -> usize {
    let mut sum = weigh(value);
    if let Some(list) = value.downcast_ref::<CelList>() {
        sum += list.inner().iter().map(|item| sum_over(item.as_ref(), weigh)).sum::<usize>();
    }
    if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.inner().iter();
        sum += entries.map(|(key, member)| weigh(key.inner()) + sum_over(member.as_ref(), weigh)).sum::<usize>();
    }
    sum
}

fn length_of(value: &dyn Val) -> usize {
    let of_list = value.downcast_ref::<CelList>().map(|list| list.len());
    of_list.or_else(|| value.downcast_ref::<CelMap>().map(|map| map.len())).unwrap_or(0)
}

fn text_of<'a>(value: &'a (dyn Val + '_)) -> &'a str {
    value.downcast_ref::<CelString>().map_or("", CelString::inner)
}

fn bytes_in(value: &dyn Val) -> usize {
    value.downcast_ref::<CelBytes>().map_or(0, |bytes| bytes.inner().len())
}

pub(super) fn wrong_type() -> ExecutionError {
    ExecutionError::function_error("", "an operand is of the wrong type")
}
