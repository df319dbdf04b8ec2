//! Finds the tool of a call, in the version that it is to get.

use reach_catalog::{Catalog, Offer, Settings, Tool};
use reach_core::plan::Plan;
use reach_core::text::{clip, nearest, unguessable};
use reach_core::{Advice, Call, Code, Failure, Message, Mode};
use reach_policy::Access;

use crate::controls::rollouts::Rollouts;
use crate::outbox::callbacks::check_destination;
use crate::stages::groups;
use crate::stages::purpose::Source;

pub(super) fn tool<'a>(
    source: Source,
    access: Access<'a>,
    rollouts: &Rollouts,
    call: &mut Call,
) -> Result<&'a Tool, Failure> {
    if source == Source::Request {
        return requested(access, rollouts, call);
    }
    let tool = access.catalog().tool_of(call);
    if source == Source::Settings {
        return tool.ok_or_else(|| no_such_tool(&call.tool));
    }
    if source == Source::Held && call.version.is_some() && tool.is_none_or(|tool| rollouts.has_withdrawn(tool)) {
        return Err(Failure::new(Code::Expired, Message::VersionWithdrawnWhileHeld, Advice::CallAgainIfWanted));
    }
    tool.filter(|tool| access.may_call(tool)).ok_or_else(|| right_lost(source))
}

/// The tool that the caller has named, or the member that its call of a group comes to. It is noted in `call`.
fn requested<'a>(access: Access<'a>, rollouts: &Rollouts, call: &mut Call) -> Result<&'a Tool, Failure> {
    let catalog = access.catalog();
    let base = match catalog.group(&call.tool).and_then(|group| access.offer_of(group)) {
        Some(Offer::Group(group, choices)) => groups::unfold(catalog, group, &choices, call)?,
        _ => {
            let named = catalog.tool(&call.tool).filter(|tool| access.may_call(tool));
            named.ok_or_else(|| not_available(access, &call.tool))?
        }
    };
    let tool = rollouts.choose(base, &call.caller, &call.context);
    call.receptor = Some(tool.receptor.clone());
    call.version = tool.label.clone();
    check_context(&catalog.settings, call, tool.link.target())?;
    call.tool_version = Some(tool.version().to_owned());
    call.write = tool.write;
    call.reply_token = tool.link.answers_later().then(unguessable);
    detach_if_slow(catalog, call, &[tool]);
    Ok(tool)
}

/// Sends `call` to the background if its request did not say, and one of its `tools` is slow or has a slow step.
pub(crate) fn detach_if_slow(catalog: &Catalog, call: &mut Call, tools: &[&Tool]) {
    let is_slow = |tool: &&Tool| {
        let steps = tool.link.plan().into_iter().flat_map(Plan::tools).filter_map(|name| catalog.tool(name));
        steps.chain([*tool]).any(|tool| tool.resilience.is_background())
    };
    if call.mode == Mode::Unspecified && tools.iter().any(is_slow) {
        call.mode = Mode::Background;
    }
}

/// Refuses a call that has been handed on too often, or would be by going to `target`; and a callback that is not listed.
pub(crate) fn check_context(settings: &Settings, call: &Call, target: Option<&str>) -> Result<(), Failure> {
    let context = &call.context;
    let limit = settings.limits.handoffs;
    let handoffs = context.handoffs() + usize::from(target.is_some());
    if handoffs > limit {
        let chain = clip(&context.chain_to(&settings.name, target).join(" -> "), 1000);
        let advice = Advice::AnswerWithWhatYouHave.after_nothing_sent();
        return Err(Failure::new(Code::HandoffLimit, Message::TooManyHandoffs { limit, chain }, advice));
    }
    match &context.callback {
        Some(url) => check_destination(settings, &call.caller, url),
        None => Ok(()),
    }
}

/// The answer for a tool that is unknown or hidden, which is the very same for both.
pub(crate) fn not_available(access: Access<'_>, name: &str) -> Failure {
    let mut failure = no_such_tool(name);
    if let Some(near) = nearest(name, access.offers().iter().map(Offer::name)) {
        *failure.advice = Advice::ChooseFromList.then(Advice::NearestName { name: near.to_owned() });
    }
    failure
}

pub(crate) fn no_such_tool(name: &str) -> Failure {
    Failure::new(Code::ToolNotAvailable, Message::NoSuchTool { name: name.to_owned() }, Advice::ChooseFromList)
}

/// The end of a stored call that its caller could no longer make.
pub(super) fn right_lost(source: Source) -> Failure {
    match source {
        Source::Held => Failure::new(Code::Forbidden, Message::RightLostWhileHeld, Advice::TellUser),
        _ => Failure::new(Code::Forbidden, Message::ToolOrRightsChanged, Advice::CallAgainIfWanted),
    }
}
