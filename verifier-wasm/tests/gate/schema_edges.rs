//! Schemas that are wrong, the words for values that do not fit, and what clients are shown.

use serde_json::{Value, json};
use toolstamp_verifier::{
    documents::{
        fits,
        manifest::{shown_input, shown_output},
    },
    review::definition::Definition,
};

use crate::support::World;

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
const DRAFT_2020: &str = "https://json-schema.org/draft/2020-12/schema";

fn rows(table: Value) -> Vec<Value> {
    table.as_array().unwrap().clone()
}

#[test]
fn a_keyword_in_the_wrong_form_is_refused_and_never_passed_over() {
    for schema in rows(json!([
        {"not": 1}, {"allOf": []}, {"items": []}, {"items": 1}, {"properties": []}, {"$defs": 1},
        {"dependencies": {"a": 1}}, {"dependentRequired": {"a": [1]}}, {"required": "a"},
        {"dependentSchemas": {"a": ["b"]}}, {"type": []}, {"type": ["string", "text"]},
        {"minLength": -1}, {"maxItems": 0.5}, {"minimum": "1"}, {"multipleOf": 0}, {"enum": 1},
        {"exclusiveMinimum": "1"}, {"uniqueItems": 1}, {"pattern": 1}, {"$id": 1}, {"$anchor": 1},
        {"$ref": "#/enum", "enum": []}, {"$ref": "#gone"}, {"$ref": "other.json"},
        {"$defs": {"a": {"$id": "a"}, "b": {"$id": "a"}}},
        {"$defs": {"a": {"$anchor": "a"}, "b": {"$anchor": "a"}}},
        {"$id": "a".repeat(2048)},
    ])) {
        assert!(fits(&schema, &json!(null)).is_err(), "{schema}");
    }
}

#[test]
fn each_draft_reads_its_own_keywords() {
    let draft_6 = "http://json-schema.org/draft-06/schema#";
    let draft_2019 = "https://json-schema.org/draft/2019-09/schema";
    let inner = json!({"$schema": DRAFT_4, "id": "inner", "const": 1});
    for row in rows(json!([
        [{"$schema": DRAFT_4, "const": 1}, 2, true],
        [{"$schema": draft_6, "const": 1}, 2, false],
        [{"$schema": draft_6, "if": true, "then": false}, 2, true],
        [{"$schema": draft_2019, "contains": true, "unevaluatedItems": false}, [1], false],
        [{"$schema": draft_2019, "$ref": "#/$defs/a", "$defs": {"a": {}}, "const": 1}, 2, false],
        [{"allOf": [inner]}, 2, true],
        [{"allOf": [{"$schema": DRAFT_4, "const": 1}]}, 2, false],
        [{"allOf": [{"$schema": "https://schemas.test/mine"}], "title": 1}, 2, true],
        [{"$ref": "#a", "dependencies": {"b": {"$anchor": "a", "const": 1}}}, 2, false],
        [{"$schema": draft_2019, "$ref": "a", "$defs": {"a": {"$id": "a", "$ref": "#/$defs/b", "$defs": {"b": false}}}}, 2, false],
        [{"$id": "input_schema"}, 2, true],
    ])) {
        assert_eq!(fits(&row[0], &row[1]).ok(), row[2].as_bool(), "{row}");
    }
}

#[test]
fn a_reference_to_a_meta_schema_asks_for_that_part_of_a_schema() {
    for row in rows(json!([
        [DRAFT_2020, {"items": {}}, {"items": [{}]}],
        [DRAFT_2020, {"exclusiveMinimum": 1}, {"exclusiveMinimum": true}],
        [DRAFT_2020, {"required": ["a", "b"]}, {"required": ["a", "a"]}],
        [DRAFT_2020, {"deprecated": true}, {"deprecated": 1}],
        [DRAFT_7, {"dependencies": {"a": ["b"]}}, {"properties": {"a": ["b"]}}],
        [DRAFT_2020, {"examples": []}, {"examples": 1}],
        [DRAFT_2020, {"contentSchema": {}}, {"contentSchema": 1}],
        [DRAFT_2020, {"title": ""}, {"properties": {"a": {"title": 1}}}],
        [DRAFT_4, {"exclusiveMinimum": true, "items": [{}]}, {"allOf": [1]}],
        [format!("{DRAFT_7}/definitions/schemaArray"), [{}], []],
        [format!("{DRAFT_7}/definitions/stringArray"), ["a"], [1]],
        [format!("{DRAFT_7}/definitions/nonNegativeIntegerDefault0"), 0, -1],
        [format!("{DRAFT_7}/properties/type"), "null", "text"],
    ])) {
        let fit = |value| fits(&json!({"$ref": row[0]}), value);
        assert_eq!((fit(&row[1]), fit(&row[2])), (Ok(true), Ok(false)), "{row}");
    }
}

#[test]
fn a_refusal_says_what_the_value_must_be() {
    for row in rows(json!([
        [{"const": 1}, 2, "must be 1"],
        [{"minimum": 3}, 2, "must be at least 3, but is 2"],
        [{"exclusiveMaximum": 2}, 2, "must be below 2, but is 2"],
        [{"contains": {"const": 1}}, [2], "at least 1 items that fit \"contains\", but has 0"],
        [{"contains": {}, "minContains": 2, "maxContains": 1}, [1, 1], "at most 1 items that fit \"contains\", but has 2"],
        [{"anyOf": [{"const": 1}, {"const": 3}]}, 2, "must be 1; must be 3"],
        [{"oneOf": [{"const": 1}, {"const": 3}]}, 2, "must be 1; must be 3"],
        [{"anyOf": [{"const": 1}, {}], "not": {}}, 2, "schema: is a value that \"not\" rules out"],
        [{"items": false}, [1, 1, 1, 1, 1], "/4: is not allowed here"],
        [{"items": false}, [1, 1, 1, 1, 1, 1], "/4: is not allowed here; and more"],
    ])) {
        let detail =
            World::new(json!({"tool": {"input_schema": row[0]}})).check(row[1].clone()).detail;
        assert!(detail.ends_with(row[2].as_str().unwrap()), "{detail}");
    }
}

#[test]
fn clients_are_shown_a_schema_in_the_spelling_that_all_take() {
    let flagged =
        json!({"minimum": 1, "exclusiveMinimum": true, "maximum": 2, "exclusiveMaximum": false});
    let plain = json!({"exclusiveMinimum": 1, "maximum": 2});
    for row in rows(json!([
        [{"properties": {"a": true, "b": false}, "not": false}, {"properties": {"a": {}, "b": {"not": {}}}, "not": false}],
        [{"$schema": DRAFT_4, "anyOf": [{"items": flagged}]}, {"$schema": DRAFT_7, "anyOf": [{"items": plain}]}],
        [{"$schema": "http://json-schema.org/schema#"}, {}],
        [{"$schema": DRAFT_2020}, {"$schema": DRAFT_2020}],
    ])) {
        let mut expected = row[1].clone();
        expected["type"] = json!("object");
        assert_eq!(Value::from(shown_input(&row[0])), expected);
        assert_eq!(shown_output(&row[0]).map(Value::from), Ok(expected));
    }
}

#[test]
fn a_result_schema_is_withheld_if_the_official_client_could_not_compile_it() {
    for row in rows(json!([
        [{"type": "object"}, {"type": "array"}, ""],
        [{}, true, ""],
        [{"pattern": "a"}, {"pattern": "(?i)a"}, "/pattern"],
        [{"patternProperties": {"a": {}}}, {"patternProperties": {"\\_": {}}}, "/patternProperties"],
        [{"enum": [1]}, {"enum": []}, "/enum"],
        [{"nullable": true}, {"nullable": false}, "/nullable"],
        [{"not": {"nullable": true, "type": "null"}}, {"not": {"nullable": true}}, "/not/nullable"],
        [{"not": {"$ref": "#"}}, {"not": {"$ref": "#/not"}}, "/not/$ref"],
        [{"$id": "a"}, {"not": {"$id": "a"}}, "/not/$id"],
        [{"title": "a"}, {"title": 1}, "/title"],
    ])) {
        assert!(shown_output(&row[0]).is_ok(), "{row}");
        assert_eq!(shown_output(&row[1]).unwrap_err().pointer, row[2].as_str().unwrap());
    }
}

#[test]
fn import_drops_a_keyword_with_those_that_would_grow_stricter_without_it() {
    let gone = "#/$defs/gone";
    for row in rows(json!([
        [{"properties": 1, "additionalProperties": false, "minItems": 1}, {"minItems": 1}],
        [{"allOf": [{"$ref": gone}], "unevaluatedItems": false}, {"allOf": [{}]}],
        [{"not": {"$ref": gone}, "minItems": 1}, {"minItems": 1}],
        [{"not": {"minimum": "1"}, "unevaluatedItems": false}, {"unevaluatedItems": false}],
        [{"oneOf": [{"minimum": "1"}]}, {"anyOf": [{}]}],
        [{"oneOf": [{"minimum": "1"}], "anyOf": [true]}, {"anyOf": [true]}],
        [{"contains": {"minimum": "1"}, "maxContains": 1}, {"contains": {}}],
        [{"not": {"$ref": "#"}, "title": "a"}, {"not": {"$ref": "#"}, "title": "a"}],
        [{"$ref": gone, "minItems": 1}, {"minItems": 1}],
        [{"$schema": "https://json-schema.org/draft/2019-09/schema", "$ref": gone, "minItems": 1},
         {"$schema": "https://json-schema.org/draft/2019-09/schema", "minItems": 1}],
        [{"$schema": DRAFT_7, "$ref": gone, "minItems": 1, "title": "a", "mine": 1, "definitions": {}},
         {"$schema": DRAFT_7, "title": "a", "mine": 1, "definitions": {}}],
    ])) {
        let read = Definition::read(&json!({"name": "a", "inputSchema": row[0]})).unwrap();
        assert_eq!(read.members["input_schema"], row[1], "{}", row[0]);
    }
}

#[test]
fn nested_subschemas_end_at_their_limit() {
    let detail = |depth: usize| {
        let link = |at: usize| match at + 1 == depth {
            true => (at.to_string(), json!({})),
            false => (at.to_string(), json!({"$ref": format!("#/$defs/{}", at + 1)})),
        };
        let schema = json!({"$ref": "#/$defs/1", "$defs": (1..depth).map(link).collect::<Value>()});
        World::new(json!({"tool": {"input_schema": schema}})).check(json!({})).detail
    };
    let is_refused = |depth| detail(depth).contains("500 nested subschemas");
    assert_eq!([is_refused(500), is_refused(501)], [false, true]);
}
