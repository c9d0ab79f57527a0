//! Layering, and the messages for mistakes.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn load(file: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    let overrides = variables.iter().filter_map(|(name, text)| Override::variable(name, text)).collect();
    load::merge(Path::new("config.toml"), file, overrides).map_err(|error| error.to_string())
}

#[test]
fn a_variable_takes_the_type_of_its_key() {
    let variables = [
        ("SUBAGENTD_LIMITS__MAX_TURNS", "7"),
        ("SUBAGENTD_CLUSTER__SITE", "7"),
        ("SUBAGENTD_RETRY__BASE_S", "0.5"),
        ("SUBAGENTD_ROOTS", "/a, /b"),
        ("SUBAGENTD_CORS_ORIGINS", r#"["https://example.com"]"#),
        ("SUBAGENTD_SANDBOX__NETWORK", "false"),
    ];
    let config = load("[limits]\nmax_turns = 3\nmax_depth = 4", &variables).unwrap();
    assert_eq!((config.limits.max_turns, config.limits.max_depth), (7, 4));
    assert_eq!((config.cluster.site.as_deref(), config.retry.base_s.0.as_millis()), (Some("7"), 500));
    assert_eq!(config.roots, [Path::new("/a"), Path::new("/b")]);
    assert_eq!(config.cors_origins, ["https://example.com"]);
    assert_eq!(config.sandbox.network, Some(false));
}

#[test]
fn keys_keep_their_case_and_punctuation() {
    let file = "[models.\"local/Qwen2.5\"]\ncontext_window = 9000\n[aliases]\nFast = \"a/b\"";
    let variables = [
        ("SUBAGENTD_MODELS__LOCAL_QWEN2_5__CONTEXT_WINDOW", "8000"),
        ("SUBAGENTD_ALIASES__FAST", "local/Qwen2.5"),
        ("SUBAGENTD_SECRETS__GITHUB_TOKEN__ENV", "BOT_TOKEN"),
    ];
    let config = load(file, &variables).unwrap();
    assert_eq!(config.models.keys().collect::<Vec<_>>(), ["local/Qwen2.5"]);
    assert_eq!(config.aliases["Fast"], "local/Qwen2.5");
    assert!(config.secrets.contains_key("GITHUB_TOKEN"));
}

#[test]
fn every_top_level_key_has_a_variable() {
    let listed = load("other = 1", &[]).unwrap_err();
    assert!(
        listed.ends_with(&format!("expected one of `{}`", [&PLAIN_KEYS[..], &TABLES].concat().join("`, `"))),
        "{listed}"
    );
    let config = load("", &[("SUBAGENTD_MODELS", r#"{ "local/Coder-2.5" = { context_window = 9 } }"#)]).unwrap();
    assert_eq!(config.models["local/Coder-2.5"].context_window, Some(9));
}

#[test]
fn a_variable_is_read_as_people_write_it() {
    for (key, tidy, untidy) in [
        ("SANDBOX__NETWORK", "false", &["False", "0", "no", "OFF", "'false'"][..]),
        ("SANDBOX__MODE", "off", &["Off", " off\r", "\"OFF\""]),
        ("LIMITS__MAX_TURNS", "5", &["05", "\"5\"", "\u{A0}5"]),
        ("RETRY__BASE_S", "0.5", &[".5", "'0.5'"]),
        ("ROOTS", "/A,/b", &["\"/A,/b\"", "/A, /b,", "['/A ', '/b']"]),
        ("CLUSTER__SITE", "No", &["\"No\"", "No "]),
    ] {
        let read = |text| format!("{:?}", load("", &[(&format!("SUBAGENTD_{key}"), text)]).unwrap());
        untidy.iter().for_each(|text| assert_eq!(read(text), read(tidy), "{text}"));
    }
}

#[test]
fn stray_spaces_are_dropped_unless_a_program_is_to_get_them() {
    let file = "roots = ['/a_']\ncluster.site = '_b_'\nsandbox.pass_env = ['C_']\nsecrets.D.env = '_D'\n\
        mcp.e = { command = 'e_', args = [' '], env.F = ' ' }";
    let read =
        |space| load(&file.replace("_'", &format!("{space}'")).replace("'_", &format!("'{space}")), &[]).unwrap();
    assert_eq!(format!("{:?}", read(" ")), format!("{:?}", read("")));
    let agent::mcp::Connection::Stdio { args, env, .. } = &read(" ").mcp["e"].connection else { panic!() };
    assert_eq!([&args[0], &env["F"]], [" ", " "]);
}

#[test]
fn other_variables_and_blank_ones_are_not_settings() {
    let names = ["SUBAGENTD_HOME", "SUBAGENTD_TOKEN", "SUBAGENTD_URL", "SUBAGENTD_PORT", "SUBAGENTD", "A__B"];
    assert!(load("", &names.map(|name| (name, "x"))).is_ok());
    assert_eq!(load("", &[("SUBAGENTD_LIMITS__MAX_TURNS", " ")]).unwrap().limits.max_turns, 200);
}

#[test]
fn a_mistake_in_the_file_names_its_key_and_line() {
    for (file, start) in [
        ("\n[limits]\nmax_trns = 3", "line 3: limits.max_trns: unknown key"),
        ("[limits]\r\nmax_turns = \"many\"", "line 2: limits.max_turns: invalid type"),
        ("limits = { max_turns = 0 }", "line 1: limits.max_turns: it must be"),
        ("[limits]\nmax_cost_usd = nan", "line 2: limits.max_cost_usd: it must be"),
        ("[cluster]\nlease_s = -1", "line 2: cluster.lease_s: -1 is not"),
        ("[intervals]\nheartbeat_s = 0", "line 2: intervals.heartbeat_s: it must be at least 0.1"),
        ("[models.\"a/b.c\"]\nwindow = 1", "line 2: models.\"a/b.c\".window: unknown key"),
        ("\nroots = [\"src\"]", "line 2: roots: \"src\" is not an absolute"),
        ("cors_origins = [\"https://a.example/\"]", "line 1: cors_origins:"),
        ("retry = [3]", "line 1: retry: invalid type: list"),
        ("listen = \"7411\"", "line 1: listen:"),
        ("[mcp.docs]\nshared = true", "line 1: mcp.docs: set either"),
        ("\n\nlisten = ", "line 3: "),
    ] {
        let message = load(file, &[("SUBAGENTD_LIMITS__MAX_DEPTH", "3")]).unwrap_err();
        assert!(message.starts_with(&format!("config.toml, {start}")), "{message}");
    }
}

#[test]
fn a_mistake_in_a_variable_names_the_variable() {
    for (name, text, rest) in [
        ("SUBAGENTD_LIMITS__MAX_TRNS", "3", "limits.max_trns: unknown key"),
        ("SUBAGENTD_LIMITS_MAX_TURNS", "3", "limits_max_turns: unknown key"),
        ("SUBAGENTD_TEAMS_MAX_HOPS", "3", "teams_max_hops: unknown key"),
        ("SUBAGENTD_MAX_TURNS", "3", "max_turns: unknown key"),
        ("SUBAGENTD_SANDBOX", "off", "sandbox: invalid type"),
        ("SUBAGENTD_PROVIDERS__A__BASE_URL", "http://a", "providers.a: missing key `api`"),
        ("SUBAGENTD_LIMTS__MAX_TURNS", "3", "limts: unknown key"),
        ("SUBAGENTD_LIMITS__MAX_TURNS", "-3", "limits.max_turns: invalid value: integer `-3`"),
        ("SUBAGENTD_LIMITS__MAX_TURNS", "0", "limits.max_turns: it must be"),
        ("SUBAGENTD_ROOTS", "src", "roots: \"src\" is not an absolute"),
    ] {
        let message = load("[limits]\nmax_turns = 3", &[(name, text)]).unwrap_err();
        assert!(message.starts_with(&format!("{name}: {rest}")), "{message}");
    }
}

#[test]
fn a_variable_under_a_plain_value_is_refused() {
    for (file, name) in [("sandbox = 'read-only'", "SUBAGENTD_SANDBOX__NETWORK"), ("roots = []", "SUBAGENTD_ROOTS__A")]
    {
        let message = load(file, &[(name, "false")]).unwrap_err();
        assert!(message.starts_with(name) && message.ends_with("not a table"), "{message}");
    }
}

#[test]
fn a_fault_from_pasting_is_pointed_out() {
    for (file, hint) in [
        ("\nlisten\u{A0}= 1", "no-break space"),
        ("listen = “a”", "curly"),
        ("```toml", "fence"),
        ("\u{200B}roots = []", "invisible"),
        ("{\"mcp\": {}}", "not JSON"),
    ] {
        let message = load(file, &[]).unwrap_err();
        assert!(message.contains(hint), "{message}");
    }
}

#[test]
fn a_misplaced_credential_is_not_repeated() {
    for file in [
        "[secrets]\nTOKEN = \"hunter2\"",
        "[mcp.a]\nheaders = \"hunter2\"",
        "a = \"hunter2",
        "providers.a = { api = 'anthropic', base_url = 'http://a', api_key_env = 'sk-hunter2' }",
    ] {
        let message = load(file, &[]).unwrap_err();
        assert!(!message.contains("hunter2"), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_variable_is_taken_or_named(
        key in "(LIMITS|ROOTS|MCP|SECRETS|CLUSTER)(__(MAX_TURNS|SITE|ENV|a|)){0,3}",
        text in "[0-9a/,\\[\\]{}=\"é. -]{1,6}",
    ) {
        let name = format!("SUBAGENTD_{key}");
        if let Err(message) = load("", &[(&name, &text)]) {
            prop_assert!(message.starts_with(&name), "{}", message);
        }
    }
}
