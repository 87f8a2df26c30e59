//! `import --from`. The Node suite imports from live servers.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, Ran, shared_data};

fn import(project: &Project, tools: Value) -> Ran {
    project.write("tools.json", tools.to_string());
    project.run(&["import", "--name", "x", "--from", "tools.json"])
}

fn draft(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.read(format!(".toolstamp/manifests/{name}.json"))).unwrap()
}

#[test]
fn all_real_definitions_import_and_sign() {
    let Some(data) = shared_data("tools") else { return };
    let project = Project::new();
    for file in fs::read_dir(data).unwrap().map(|file| file.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        project
            .run(&["import", "--name", name, "--agent", "dev", "--from", file.to_str().unwrap()])
            .exits(0);
    }
    project.run(&["sign", "--key", &project.key_file(), ".toolstamp/manifests"]).exits(0);
    assert_eq!(project.run(&["list", "--agent", "dev"]).exits(0).stdout.lines().count(), 206);
    assert_eq!(
        draft(&project, "github__get_file_contents")["targets"],
        json!([{"template": "{owner}/{repo}", "type": "name"}])
    );
    assert_eq!(
        draft(&project, "fetch__fetch")["targets"],
        json!([{"argument": "/url", "type": "url"}])
    );
}

#[test]
fn a_draft_errs_high_and_says_what_to_look_at() {
    let project = Project::new();
    let file =
        json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let properties = json!({"files": {"type": "array", "items": file}, "ratio": {"maximum": 0.5, "default": 0.1}});
    let tools = json!([
        {"name": "delete files", "description": "Tidy\u{200b}.", "annotations": {"readOnlyHint": true},
         "inputSchema": {"properties": properties, "required": ["files"]}},
        {"name": "broken", "inputSchema": {"type": "text"}},
        {"type": "function", "function": {"name": "run", "parameters": {"properties": {"command": {"type": "string"}}}}},
    ]);
    let ran = import(&project, tools).exits(1).says("skipped the tool \"broken\"");
    ran.says("U+200B").says("claims to be read-only");
    let deleting = draft(&project, "x__delete_files");
    let bound = &deleting["input_schema"]["properties"]["ratio"]["maximum"];
    assert_eq!(*bound, json!({"$units": 5, "$places": 1}));
    assert_eq!(
        deleting["targets"],
        json!([{"argument": "/files/*/path", "type": "path", "access": "write"}])
    );
    assert_eq!((&deleting["risk_tier"], &deleting["allowed_agents"]), (&json!("high"), &json!([])));
    assert_eq!(draft(&project, "x__run")["risk_tier"], "critical");
    import(&project, json!({"no": "list"})).exits(2).says("tools.json");
}

#[test]
fn importing_again_keeps_edits_and_signatures_and_shows_the_change() {
    let project = Project::new();
    let tool = |name, description, required: &[&str]| json!({"name": name, "description": description, "input_schema": {"required": required}});
    import(
        &project,
        json!([tool("a", "One.", &[]), tool("b", "Two.", &["n"]), tool("c", "", &[])]),
    )
    .exits(0);
    for name in ["a", "b"] {
        project.edit(format!(".toolstamp/manifests/x__{name}.json"), ".\"", ", reviewed.\"");
        project.edit(format!(".toolstamp/manifests/x__{name}.json"), "high", "critical");
    }
    project.run(&["sign", "--key", &project.key_file(), ".toolstamp/manifests"]).exits(0);
    let signed = project.read(".toolstamp/manifests/x__a.json");

    let again =
        import(&project, json!([tool("a", "One.", &[]), tool("b", "Other.", &[])])).exits(0);
    again
        .says("unchanged x__a")
        .says("/input_schema/required  WIDENS")
        .says("\"Other.\"")
        .says("x__c is no longer listed");
    assert_eq!(project.read(".toolstamp/manifests/x__a.json"), signed);
    let changed = draft(&project, "x__b");
    assert_eq!(
        (&changed["description"], &changed["risk_tier"]),
        (&json!("Two, reviewed."), &json!("critical"))
    );
    assert_eq!(
        (&changed["input_schema"]["required"], changed.get("signature")),
        (&json!([]), None)
    );
}

#[test]
fn a_repository_is_worked_within_and_a_tool_that_needs_tasks_is_flagged() {
    let project = Project::new();
    let tool = |name, arguments: &[&str]| {
        let text = arguments.iter().map(|name| (name.to_string(), json!({"type": "string"})));
        let properties: serde_json::Map<_, _> = text.collect();
        json!({"name": name, "inputSchema": {"properties": properties, "required": arguments}})
    };
    let tools = json!([
        tool("git_add", &["repo_path", "file"]),
        tool("build", &["workingDirectory", "project_file"]),
        tool("delete_clone", &["repo_path"]),
        {"name": "research", "inputSchema": {}, "execution": {"taskSupport": "required"}},
    ]);
    import(&project, tools).exits(0).says("it runs only as a task");
    let targets = |name| {
        let targets = draft(&project, name)["targets"].as_array().unwrap().clone();
        targets.iter().map(|t| format!("{} {}", t["access"], t["within"])).collect::<Vec<_>>()
    };
    assert_eq!(targets("x__git_add"), ["\"write\" true", "\"read\" null"]);
    assert_eq!(targets("x__build"), ["\"write\" true", "\"write\" null"]);
    assert_eq!(targets("x__delete_clone"), ["\"write\" null"]);
}

#[test]
fn a_tool_gets_a_portable_name_unless_it_already_has_a_manifest() {
    let project = Project::new();
    project.tool("x__old.name", json!({}));
    let tools = json!(["old.name", "new.name", "a b", "a_b"].map(|name| json!({"name": name})));
    for _ in 0..2 {
        let ran = import(&project, tools.clone()).exits(0);
        let names: Vec<_> =
            ran.stdout.split_whitespace().filter(|word| word.starts_with("x__")).collect();
        assert_eq!(names, ["x__old.name", "x__new_name", "x__a_b_c8687a08", "x__a_b"]);
    }
}
