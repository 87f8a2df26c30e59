//! What schemas let through, what import makes of them, and keys that could be misread.

use serde_json::{Value, json};
use toolstamp_verifier::{
    Reason,
    documents::{fits, validate},
    review::definition::Definition,
};

use crate::support::{World, manifest};

#[test]
fn format_only_describes_in_every_draft() {
    for draft in ["draft-04", "draft-07", "draft/2019-09", "draft/2020-12"] {
        let schema =
            json!({"$schema": format!("http://json-schema.org/{draft}/schema#"), "format": "uri"});
        assert_eq!(fits(&schema, &json!("docs/a b.md")), Ok(true), "{draft}");
    }
}

#[test]
fn the_spellings_of_older_drafts_are_understood() {
    let draft_4 = "http://json-schema.org/draft-04/schema#";
    let tree = json!({
        "$schema": "https://json-schema.org/draft/2019-09/schema", "$recursiveAnchor": true,
        "$ref": "tree", "required": ["name"],
        "$defs": {"tree": {"$id": "tree", "$recursiveAnchor": true, "properties": {"child": {"$recursiveRef": "#"}}}},
    });
    for (schema, fitting, other) in [
        (json!({"minimum": 0, "exclusiveMinimum": true}), json!(0.5), json!(0)),
        (json!({"$schema": draft_4, "maximum": 1, "exclusiveMaximum": true}), json!(0), json!(1)),
        (json!({"maximum": 1, "exclusiveMaximum": false}), json!(1), json!(2)),
        (
            json!({"items": [{"type": "string"}], "additionalItems": false}),
            json!(["a"]),
            json!(["a", 1]),
        ),
        (
            json!({"$schema": draft_4, "items": {"$ref": "#a"}, "definitions": {"a": {"id": "#a", "type": "null"}}}),
            json!([null]),
            json!([1]),
        ),
        (tree, json!({"name": 1, "child": {"name": 2}}), json!({"name": 1, "child": {}})),
    ] {
        assert_eq!(
            (fits(&schema, &fitting), fits(&schema, &other)),
            (Ok(true), Ok(false)),
            "{schema}"
        );
    }
}

#[test]
fn patterns_of_python_go_and_rust_keep_their_meaning() {
    for (pattern, fitting, other) in [
        (r"(?i)^straße\z", "STRAẞE", "strasse"),
        (r"\A(?P<n>a)\Z", "a", "AaZ"),
        (r"^[[:alpha:][:digit:]]+$", "a1", "a:"),
        (r"^\pL\p{Greek}\x{1F600}$", "éπ😀", "éa😀"),
        (r"^[\U0001F600-\U0001F64F]$", "😀", "U"),
        (r"^(?s:.)(?m:$)", "\n\n", "\na"),
        ("(?x) ^a + # letters\n $", "aa", "a a"),
    ] {
        let fit = |text: &str| fits(&json!({"pattern": pattern}), &json!(text));
        assert_eq!((fit(fitting), fit(other)), (Ok(true), Ok(false)), "{pattern}");
    }
}

#[test]
fn a_pattern_that_backtracks_is_still_answered_on_long_text() {
    let long = "a".repeat(50_000);
    for pattern in ["^(a+)+$", "^(a|aa)*$", "a*a*a*b", "^(?:(?!b).)*$", r"^(\w+\s?)*$", "(?=a*b)"] {
        let world = World::new(json!({"tool": {"input_schema": {"not": {"pattern": pattern}}}}));
        let text = if pattern.contains("(?!b)") { format!("{long}b") } else { format!("{long}!") };
        assert_eq!(world.check(json!(text)).reason, Reason::Allowed, "{pattern}");
    }
}

#[test]
fn running_out_of_steps_denies_even_under_not() {
    let world = World::new(json!({"tool": {"input_schema": {"not": {"pattern": r"^(a*)\1b"}}}}));
    let decision = world.check(json!("a".repeat(100_000)));
    assert_eq!(decision.reason, Reason::ArgumentsInvalid);
    assert!(decision.detail.contains("over the limit"), "{}", decision.detail);
}

#[test]
fn a_refusal_names_each_place_and_what_it_needs() {
    let schema = json!({"required": ["id"], "additionalProperties": false, "properties": {
        "id": {}, "mode": {"enum": ["r", "w"]}, "files": {"items": {"type": "string", "maxLength": 2}},
    }});
    let world = World::new(json!({"tool": {"input_schema": schema}}));
    assert_eq!(
        world.check(json!({"mode": "x", "files": ["abc", 1], "more": 1})).detail,
        "the arguments do not fit the tool's schema: missing properties \"id\"; /mode: must be one of \"r\", \"w\"; \
         /files/0: must have at most 2 characters, but has 3; /files/1: want string, but got number; /more: is not allowed here"
    );
}

#[test]
fn a_mistake_in_a_schema_is_placed() {
    for (schema, pointer) in [
        (json!({"properties": {"a/b": {"minLength": "1"}}}), "/properties/a~1b/minLength"),
        (json!({"anyOf": [{}, {"pattern": "a{2,1}"}]}), "/anyOf/1/pattern"),
        (json!({"items": {"$ref": "#/$defs/gone"}}), "/items/$ref"),
        (json!({"properties": {"a": "string"}}), "/properties/a"),
        (json!({"$schema": "https://schemas.test/mine"}), "/$schema"),
    ] {
        let fault = validate(&manifest(&json!({"input_schema": schema}))).unwrap_err();
        assert_eq!(fault.pointer, format!("/input_schema{pointer}"));
    }
}

#[test]
fn subschemas_end_at_their_limit() {
    let with =
        |count: usize| manifest(&json!({"input_schema": {"anyOf": vec![json!({}); count - 1]}}));
    assert!(validate(&with(100_000)).is_ok());
    assert!(validate(&with(100_001)).unwrap_err().problem.contains("limit of 100000"));
}

#[test]
fn a_served_integer_may_be_spelt_as_a_fraction() {
    let served = json!({"name": "a", "inputSchema": {"minimum": 1.0, "enum": [1e2]}});
    let read = Definition::read(&served).unwrap();
    assert_eq!(read.members["input_schema"], json!({"minimum": 1, "enum": [100]}));
    assert!(read.adjustments.is_empty());
}

#[test]
fn patterns_end_at_their_limits() {
    let problem = |patterns: Vec<String>| {
        let each: Vec<_> = patterns.iter().map(|pattern| json!({"pattern": pattern})).collect();
        let tool = manifest(&json!({"input_schema": {"anyOf": each}}));
        validate(&tool).err().map(|fault| fault.problem).unwrap_or_default()
    };
    assert_eq!(problem(vec!["a".repeat(8192)]), "");
    assert!(problem(vec!["a".repeat(8193)]).contains("8192 bytes"));
    assert!(problem(vec!["a".repeat(8192); 40]).contains("500000 instructions"));
    assert!(problem(vec!["(?:){999999999}".into()]).contains("500000 instructions"));
}

fn some_number(random: &mut fastrand::Rng) -> Value {
    json!(f64::from(random.i8(-4..5)) / 4.0)
}

fn some_schema(random: &mut fastrand::Rng, depth: u8, may_refer: bool) -> Value {
    let mut schema = json!({});
    for _ in 0..random.u8(1..3) {
        let (keyword, number) = (random.u8(..if depth == 0 { 6 } else { 15 }), some_number(random));
        let mut inner = || some_schema(random, depth - 1, may_refer);
        let more = match keyword {
            0 => json!({"minimum": number}),
            1 => json!({"exclusiveMaximum": number}),
            2 => json!({"enum": [number, 1]}),
            3 => json!({"multipleOf": 0.5}),
            4 if may_refer => json!({"$ref": "#/$defs/a"}),
            4 | 5 => json!({"type": "integer", "default": number}),
            6 => json!({"not": inner()}),
            7 => json!({"oneOf": [inner(), inner()]}),
            8 => json!({"anyOf": [inner(), inner()]}),
            9 => json!({"if": inner(), "then": inner(), "else": inner()}),
            10 => json!({"contains": inner(), "maxContains": 1}),
            11 => json!({"properties": {"a": inner()}}),
            12 => json!({"if": {"properties": {"a": inner()}}, "unevaluatedProperties": false}),
            13 => json!({"prefixItems": [inner()], "unevaluatedItems": inner()}),
            _ => json!({"allOf": [inner(), inner()]}),
        };
        schema.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    }
    schema
}

#[test]
fn import_keeps_what_a_schema_means() {
    let (mut random, mut fitting) = (fastrand::Rng::with_seed(11), 0);
    for _ in 0..1500 {
        let mut served = some_schema(&mut random, 2, true);
        served["$defs"] = json!({"a": some_schema(&mut random, 1, false)});
        let read = Definition::read(&json!({"name": "a", "inputSchema": served})).unwrap();
        let members =
            json!({"kind": "toolstamp/manifest/v2", "input_schema": read.members["input_schema"]});
        let parsed = toolstamp_verifier::documents::manifest::Manifest::parse(
            &crate::support::manifest(&members),
        );
        let drafted = &parsed.unwrap().input_schema;
        for shape in 0..6 {
            let (one, other) = (some_number(&mut random), some_number(&mut random));
            let value = [json!([one, other]), json!({"a": one}), one][shape % 3].clone();
            match fits(&served, &value) {
                Ok(due) => assert_eq!(fits(drafted, &value), Ok(due), "{value} {served} {drafted}"),
                Err(_) => continue,
            }
            fitting += 1;
        }
    }
    assert!(fitting > 2000, "{fitting}");
}
