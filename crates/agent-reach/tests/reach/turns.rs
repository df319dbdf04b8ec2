//! When calls step aside for each other.

use std::sync::Mutex;

use reach_core::turns;
use tokio::runtime::Builder;

/// For each group of calls, which arrive together and have four stages each, the order in which their stages ran.
fn order(tells_of_rests: bool, groups: &'static [&'static str]) -> Vec<String> {
    let run = move || {
        let runtime = Builder::new_current_thread().build().unwrap();
        let serve = |calls: &&str| {
            tells_of_rests.then(turns::rest);
            let ran = Mutex::new(String::new());
            let call = async |name| {
                for _ in 0..4 {
                    ran.lock().unwrap().push(name);
                    turns::give_way().await;
                }
            };
            runtime.block_on(futures_util::future::join_all(calls.chars().map(call)));
            ran.into_inner().unwrap()
        };
        groups.iter().map(serve).collect()
    };
    std::thread::spawn(run).join().unwrap()
}

#[test]
fn calls_take_turns_only_while_their_thread_is_busy() {
    assert_eq!(
        order(true, &["ab", "abcd", "", "abc", "a", "ab"]),
        ["aaaabbbb", "aaaabbbbcdcdcdcd", "", "abcabcabcabc", "aaaa", "aaaabbbb"]
    );
}

#[test]
fn calls_never_step_aside_on_a_thread_that_does_not_tell_of_its_rests() {
    assert_eq!(order(false, &["abcd", "ab"]), ["aaaabbbbccccdddd", "aaaabbbb"]);
}
