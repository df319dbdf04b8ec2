//! Hands libFuzzer's inputs to the target named in `REACH_FUZZ_TARGET`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let tried = reach_fuzz::run(&std::env::var("REACH_FUZZ_TARGET").unwrap_or_default(), input);
    assert!(tried.is_ok(), "{tried:?}");
});
