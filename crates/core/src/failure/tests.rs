use serde_json::json;

use super::*;

fn refusal() -> Failure {
    let words = "phone: 138 is taken".to_owned().into();
    let message = Message::CallRefused { receptor: "shop".to_owned(), words }.then(Message::NothingChanged);
    Failure::new(Code::UpstreamRejected, message, Advice::TryAgainIn { seconds: 3 })
}

fn withheld(mut failure: Failure) -> String {
    failure.for_each_quote(|quote| *quote = Quote::Withheld);
    failure.message.to_string()
}

#[test]
fn a_stored_failure_is_worded_in_either_language() {
    let stored: Failure = serde_json::from_str(&json!(refusal()).to_string()).unwrap();
    let english = stored.worded(Language::English);
    assert_eq!(english.message, "shop refused the call: phone: 138 is taken. Nothing was changed.");
    assert_eq!(english.suggestion, "Try again in 3 s.");
    let chinese = stored.worded(Language::Chinese);
    assert_eq!(chinese.message, "shop 拒绝了此调用：phone: 138 is taken。没有造成任何变更。");
    assert_eq!(chinese.suggestion, "请在 3 秒后重试。");
}

#[test]
fn only_the_upstreams_words_are_withheld() {
    let expected = "shop refused the call: (a message that is withheld from this caller). Nothing was changed.";
    assert_eq!(withheld(refusal()), expected);
}

#[test]
fn a_failure_without_known_parts_keeps_its_sentences() {
    let cases = [
        ("UPSTREAM_REJECTED", json!(null), "(a message that is withheld from this caller)"),
        ("UPSTREAM_REJECTED", json!(["NoLongerKnown", "Nothing"]), "(a message that is withheld from this caller)"),
        ("FORBIDDEN", json!(null), "No: never."),
    ];
    for (code, parts, when_withheld) in cases {
        let stored =
            json!({ "code": code, "message": "No: never.", "suggestion": "Stop.", "retryable": false, "parts": parts });
        let failure: Failure = serde_json::from_str(&stored.to_string()).unwrap();
        let worded = failure.worded(Language::Chinese);
        assert_eq!([worded.message, worded.suggestion], ["No: never.", "Stop."]);
        assert_eq!(withheld(failure), when_withheld);
    }
}

#[test]
fn a_wait_is_rounded_up_to_whole_seconds() {
    for (wait_ms, seconds) in [(0, 1), (1000, 1), (1001, 2)] {
        let failure = Failure::for_now(Code::Overloaded, Message::Stopping, Duration::from_millis(wait_ms));
        assert_eq!(*failure.advice, Advice::TryAgainNotBefore { seconds }.after_nothing_sent());
    }
}
