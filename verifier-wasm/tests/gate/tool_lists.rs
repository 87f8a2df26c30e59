//! Reading the tool definitions that servers and providers list.

use serde_json::{Value, json};
use toolstamp_verifier::{
    documents::manifest::Manifest,
    review::definition::{Definition, DefinitionError, drift, invisible_text, read_list},
};

use crate::support::manifest;

#[test]
fn a_list_is_found_bare_in_a_result_or_in_a_response() {
    let (tools, read) =
        (json!([{"name": "a"}]), |file: Value| read_list(file.to_string().as_bytes()));
    for file in [tools.clone(), json!({"tools": tools}), json!({"result": {"tools": tools}})] {
        assert_eq!(Value::from(read(file).unwrap()), tools);
    }
    assert_eq!(read(json!({"tools": {}})), Err(DefinitionError::NoList));
}

#[test]
fn a_definition_needs_a_name_and_only_a_function_may_lack_a_schema() {
    let members = |tool: Value| Definition::read(&tool).map(|read| Value::from(read.members));
    assert_eq!(
        members(json!({"type": "function", "name": "a", "title": "A", "description": null})),
        Ok(json!({"title": "A", "description": "", "input_schema": {"type": "object"}}))
    );
    assert_eq!(members(json!({"name": ""})), Err(DefinitionError::NoName));
    assert_eq!(members(json!({"type": "bash", "name": "a"})), Err(DefinitionError::NoSchema));
}

#[test]
fn a_number_that_is_no_small_integer_is_stored_in_units() {
    let tool = json!({"name": "a", "inputSchema": {"default": {"a": 1e300}, "type": "object"}});
    let stored = json!({"default": {"a": {"$units": 1, "$places": -300}}, "type": "object"});
    assert_eq!(Definition::read(&tool).unwrap().members["input_schema"], stored);
}

#[test]
fn drift_is_what_a_server_says_that_the_manifest_does_not() {
    let reviewed = Manifest::parse(&manifest(&json!({"description": "Reads."}))).unwrap();
    let moved = |description: &str| {
        let changes = drift(&reviewed, &json!({"name": "tool", "description": description}));
        changes.into_iter().map(|change| change.pointer).collect::<Vec<_>>()
    };
    assert_eq!([moved("Reads."), moved("Writes.")], [vec![], vec!["/description"]]);
}

#[test]
fn invisible_text_is_found_in_names_and_values_at_any_depth() {
    let mut found = invisible_text(&json!({"a": ["plain\r\n\t", "x\u{202e}"], "b\u{200b}": 1}));
    found.sort();
    assert_eq!(found.iter().map(|(at, _)| at).collect::<Vec<_>>(), ["/a/1", "/b\u{200b}"]);
    assert!(found[0].1.contains("U+202E"));
}
