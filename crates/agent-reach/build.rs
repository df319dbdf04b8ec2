//! Has the linker put the code that serving runs in one stretch of the program.
//!
//! The kernel maps a program's file in large pieces, so a few busy functions among much idle code keep all of it in memory.

use std::env;
use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A line that no longer names a function matches nothing, so a stale list only costs memory.
const BUSY_CODE: &str = include_str!("busy-code.txt");
const BUSY_LIBRARIES: [&str; 5] = ["std", "core", "alloc", "libsqlite3_sys", "libmimalloc_sys"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=busy-code.txt");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" || env::var("PROFILE")? != "release" {
        return Ok(());
    }
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    let script = folder.join("busy-code.ld");
    fs::write(&script, linker_script()?)?;
    let argument = format!("-T{}", script.display());
    if linker_accepts(&argument, &folder)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

fn linker_script() -> Result<String, std::fmt::Error> {
    let mut script = String::from("SECTIONS { .text.busy : {\n");
    for library in BUSY_LIBRARIES {
        writeln!(script, "*lib{library}-*.rlib:*(.text .text.*)")?;
    }
    // A profile-guided build names the sections of its busiest functions so.
    script.push_str("*(.text.hot.*)\n*(\n");
    for name in BUSY_CODE.lines().filter(|line| !line.starts_with('#')) {
        writeln!(script, ".text.{name}* .text.unlikely.{name}*")?;
    }
    script.push_str(") } } INSERT BEFORE .text;\n");
    Ok(script)
}

/// Some linkers, such as mold and gold, do not read this kind of script.
fn linker_accepts(argument: &str, folder: &Path) -> Result<bool, Box<dyn Error>> {
    fs::write(folder.join("probe.rs"), "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(folder.join("probe.rs")).arg("--out-dir").arg(folder);
    rustc.args(["--target", &env::var("TARGET")?, &format!("-Clink-arg={argument}")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    Ok(rustc.output()?.status.success())
}
