use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn init_points_editors_to_the_schemas_that_the_binary_prints() {
    let project = Project::empty();
    project
        .import(
            &json!({ "openapi": "3.0.0", "paths": { "/a": { "get": {} } } }),
            &["--base-url", &project.upstream.url],
        )
        .ok();
    for (folder, file, kind) in [("", "reach.yaml", "settings"), ("receptors/", "api.yaml", "receptor")] {
        let text = project.read(&format!("{folder}{file}"));
        let named = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        let schema: Value = serde_json::from_str(&project.read(&format!("{folder}{named}"))).unwrap();
        assert_eq!(schema, project.run(&["schema", kind]).ok().json());
        assert!(schema["$schema"].is_string());
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::empty();
    project.write("reach.bash", project.run(&["completions", "bash"]).ok().stdout);
    let complete = |words: &str| {
        let script = format!(
            "source \"$0\"; COMP_WORDS=(reach {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _reach reach \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        String::from_utf8(
            Command::new("bash").args(["-c", &script]).arg(project.path("reach.bash")).output().unwrap().stdout,
        )
        .unwrap()
    };
    assert_eq!(["appr", "store back", "call --dry"].map(complete), ["approvals\n", "backup\n", "--dry-run\n"]);
}
