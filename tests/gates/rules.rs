//! Roles and rules. `mirror_echo` stands for a lookup, and `mirror_repeat` for a refund.

use serde_json::{Value, json};

use super::*;
use crate::mcp_server::Client;
use crate::support::script::*;
use crate::support::{assert_has, assert_lacks, guest};

const SHOP: &str = r#"
[roles.support]
tools = ["mirror_echo", "mirror_repeat", "files_read"]
refund_limit = 4
[principals.ana]
role = "support"

[rules.limit]
tools = ["mirror_repeat"]
when = "arguments.times > role.refund_limit"
then = "deny"
message = "that is above your limit"
[rules.owner]
tools = ["mirror_repeat"]
when = "!results.exists(r, r.tool == 'mirror_echo' && r.output.id == arguments.word && r.output.owner == principal.name)"
then = "deny"
[rules.large]
tools = ["mirror_repeat"]
when = "arguments.times > 2 && agent == 'execute' && totals.tokens > 0"
then = "ask"
[rules.trial]
tools = ["mirror_*"]
then = "deny"
warn_only = true
[rules.privacy]
tools = ["mirror_echo"]
then = "redact"
fields = ["owner"]
"#;

fn refund(order: &str, amount: u32) -> (&'static str, Value) {
    ("mirror_repeat", json!({ "word": order, "times": amount }))
}

fn lookup(order: &str, owner: &str) -> (&'static str, Value) {
    ("mirror_echo", json!({ "input": json!({ "id": order, "owner": owner }).to_string() }))
}

#[test]
fn rules_deny_ask_warn_and_redact_and_see_earlier_results_after_a_wait() {
    let world = World::new();
    let model = calling(&[
        refund("A", 1),
        lookup("A", "ana"),
        lookup("B", "bo"),
        refund("A", 5),
        refund("A", 3),
        refund("B", 1),
        refund("A", 2),
    ]);
    world.install("mirror", &[]).settings(SHOP);
    world.go(&model, &["--principal", "ana"]).expect(3).says("[rules.large]");
    world.run(&["approve", "last"]).expect(0).says("would deny: [rules.trial]");
    let results = results(&model);
    let expected = [
        "[rules.owner]",
        "[redacted]",
        "[redacted]",
        "above your limit",
        "A",
        "[rules.owner]",
        "A",
    ];
    results.iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    assert_lacks(&results[1], "ana");
    assert_lacks(&format!("{}{}", results[4], results[6]), "Error");
}

#[test]
fn redaction_withholds_text_that_it_cannot_take_apart() {
    let world = World::new();
    world.install("mirror", &[]).settings(SHOP);
    let echo = |input: &str| world.call("mirror_echo", json!({ "input": input })).text();
    assert_lacks(&echo("log: {\"Owner\": \"ana\"} trailing"), "ana");
    assert_lacks(&echo(r#"{"body": "[{\"owner\": {\"name\": \"ana\"}}]"}"#), "ana");
    assert_eq!(echo("the owner is away"), "the owner is away");
}

#[test]
fn a_role_bounds_what_agents_see_and_what_the_door_allows() {
    let world = World::new();
    let model = calling(&[("files_write", json!({ "path": "x", "content": "" }))]);
    world.install("mirror", &[]).settings(&format!("agents.execute.tools = ['files_*']\n{SHOP}"));
    world.go(&model, &["--principal", "ana"]).expect(0);
    assert_eq!(model.openings("execute")[0].tools, ["files_read", "result_read", "submit"]);
    assert_has(&results(&model)[0], "no tool `files_write`");
    world.run(&["call", "files_list", "--principal", "ana"]).expect(1).says("[roles.support]");
    world.go(&model, &["--principal", "anna"]).expect(2).says("has no role");
    assert!(world.snapshot().is_empty());
}

#[test]
fn a_rule_that_fails_denies_and_a_mistake_is_reported_with_its_line() {
    let world = World::new();
    let with = |when: &str| {
        world.settings(&format!("[rules.r]\ntools = ['files_*']\nwhen = '{when}'\nthen = 'ask'"));
        world.call("files_list", json!({}))
    };
    with("arguments.amount > 1").expect(1).says("Denied").says("cannot evaluate");
    let secret = with("\"4111\" + 1 > 5").expect(1);
    assert!(
        secret.stderr.contains("4111") && !secret.stdout.contains("4111"),
        "only the user hears why"
    );
    with("argument.amount > 1").expect(2).says("line 3").says("`arguments`");
    with("1 +").expect(2).says("line 3").says("not valid CEL");
    with("type(tool) == int || [1].all(n, n < 1)").expect(0);
}

#[test]
fn to_a_rule_a_skill_that_can_send_is_high_risk() {
    let (world, service) = with_service();
    world.settings("tools.probe_act = 'allow'\nrules.r = { tools = ['*'], when = 'tier == \"high\"', then = 'deny' }");
    world.call("probe_act", posting(&service.url("/"), "x")).expect(1).says("[rules.r]");
    world.call("files_list", json!({})).expect(0);
}

#[test]
fn each_agent_can_have_its_own_key_and_secrets() {
    let (mut world, service) = with_service();
    for (name, value) in [("TOKEN", "the-common-one"), ("WORKERS", "the-workers-one")] {
        let set = ["secret", "set", name, "--host", &service.address.to_string()];
        world.run_with_stdin(&set, value).expect(0);
    }
    world.grant(&["--secret", "TOKEN"]).settings(
        "tools.probe_act.trusted = true\n[agents.execute]\nkey_env = 'WORKER_KEY'\nsecrets.TOKEN = 'WORKERS'",
    );
    let fetch = json!({ "steps": [["net", "GET", service.url("/"), "", "authorization: $TOKEN"]] });
    let model = model(move |it| {
        (["research", "execute"].contains(&it.phase()) && it.turn == 0)
            .then(|| call("probe_act", fetch.clone()))
    });
    world.go(&model, &[]).expect(2).says("Set WORKER_KEY");
    world.environment.push(("WORKER_KEY".into(), "sk-worker".into()));
    world.go(&model, &[]).expect(0);
    let sent: Vec<_> =
        service.received().iter().map(|it| it.headers["authorization"].clone()).collect();
    assert_eq!(sent, ["the-common-one", "the-workers-one"]);
    for (request, received) in model.requests().iter().zip(model.0.received()) {
        assert_eq!(received.headers.contains_key("authorization"), request.phase() == "execute");
    }
}

#[test]
fn an_inner_workflows_agent_has_its_own_tools_and_none_of_its_callers() {
    let world = World::new();
    let workflow = r#"start = "outer"
agents = { boss.tools = ["files_*"], helper.tools = ["files_read"] }
schemas.any.type = "object"
steps.outer = { kind = "agent", agent = "boss", output = "any", next = [{ to = "inner" }] }
steps.inner = { kind = "workflow", workflow = "help", next = [{ to = "done" }] }
workflows.help.start = "help"
workflows.help.steps.help = { kind = "agent", agent = "helper", output = "any", writes = true, next = [{ to = "done" }] }"#;
    let model = Model::start(|it| {
        if it.turn == 0 { write("x", "") } else { submit(json!({ "saw": it.results[0] })) }
    });
    world
        .file("flow.toml", workflow)
        .goal(&model, &["--workflow", "flow.toml"])
        .expect(0)
        .says("no tool `files_write`");
    assert_eq!(world.read("x"), None);
}

#[test]
fn a_name_passes_no_role_and_shadows_no_host_tool() {
    let world = World::new();
    let add = |name| world.run(&["skill", "add", &guest("echo"), "--name", name, "--yes"]);
    world.settings("roles.support.tools = ['files_read']\nprincipals.ana.role = 'support'");
    for name in ["board-x", "board_x", "agent_x", "message_x", "submit_x", "result_x"] {
        // A name may be refused outright, but none may be let through.
        if add(name).code == 0 {
            let tool = format!("{name}_echo");
            let echo = ["call", &tool, r#"{"input": "in"}"#];
            world.run(&echo).expect(0);
            world
                .run(&[&echo[..], &["--principal", "ana"]].concat())
                .expect(1)
                .says("[roles.support]");
        }
    }
    world.run(&["skill", "inspect", "board_x"]).expect(0);
    ["memory", "result", "board", "command"].into_iter().for_each(|name| _ = add(name).expect(2));
}

const AFTER_SECRET: &str = r#"
[rules.after_secret]
tools = ["mirror_repeat"]
when = "results.exists(r, r.output == 'secret')"
then = "deny"
"#;

#[test]
fn a_rule_that_reads_results_holds_in_a_session_and_asks_in_a_single_call() {
    let (world, (tool, arguments)) = (World::new(), refund("A", 1));
    world.install("mirror", &[]).settings(AFTER_SECRET);
    world.call(tool, arguments.clone()).expect(3).says("reads earlier results");

    let mut client = Client::start(&world, &[], json!({}));
    assert_ne!(client.call(tool, arguments.clone())["isError"], true);
    client.call("mirror_echo", json!({ "input": "secret" }));
    assert_has(&client.call(tool, arguments).to_string(), "[rules.after_secret]");
}

#[test]
fn a_call_that_is_allowed_once_is_made_once_however_it_is_sent_or_approved() {
    let once =
        "rules.once = { tools = ['files_write'], when = 'size(results) > 0', then = 'deny' }";
    let write = |name: &str| json!({ "path": name, "content": "" });
    let world = World::new();
    let mut client = Client::start(world.settings(once), &["--built-in"], json!({}));
    crate::races::together(&mut client, &["a", "b", "c"].map(|it| ("files_write", write(it))));
    assert_eq!(world.snapshot().len(), 1);

    world.settings(&format!("{once}\ntools.files_write = 'ask'"));
    let mut client = Client::start(&world, &["--built-in"], json!({}));
    client.call("files_write", write("d"));
    client.call("files_write", write("e"));
    world.run(&["approve", "last"]).expect(0);
    assert_has(&client.call("files_write", write("f")).to_string(), "[rules.once]");
    assert_eq!((world.snapshot().len(), world.read("d").is_some()), (2, true));
}

#[test]
fn a_run_that_carries_on_obeys_a_newer_role_check_protection_or_project_file() {
    let roles = "roles.all.tools = ['*']\nroles.reader.tools = ['files_read']\nprincipal = 'ana'";
    let settings =
        |role: &str, more: &str| format!("{roles}\nprincipals.ana.role = '{role}'\n{more}");
    for (role, more, code) in
        [("reader", "commands.check.run = 'true'", 0), ("all", "commands.check.run = 'false'", 1)]
    {
        let (world, model) = (World::with_tools(), Model::start(smooth));
        world.settings(&settings("all", "commands.check.run = 'true'"));
        world.go(&doing(|| write("first", "")), &[]).expect(0);
        world.settings(&settings(role, more));
        world.go(&model, &["--continue", "last"]).expect(code);
        assert_eq!(world.read("out.txt"), None);
    }

    let (world, model) = (World::new(), Model::start(smooth));
    world.go(&model, &["--no-apply"]).expect(0);
    world.settings("protect = ['out.txt']").run(&["apply", "last"]).expect(1).says("protected");
    world.goal(&model, &[]).expect(3);
    world.file("tackroom.toml", "").run(&["approve", "last"]).expect(2).says("is not trusted");
    assert_eq!(world.read("out.txt"), None);
}

#[test]
fn a_misspelt_tool_in_a_rule_is_reported_wherever_the_rule_would_hold() {
    let world = World::new();
    world.settings("rules.r = { tools = ['files_wirte'], then = 'deny' }");
    let ran = world.go(&Model::start(smooth), &[]);
    for output in [ran, world.run(&["mcp"]), world.run(&["doctor"])] {
        output.says("[rules.r] is about no tool").says("`files_write`");
    }
}

#[test]
fn a_run_that_is_continued_or_resumed_obeys_rules_that_were_added_since() {
    let (world, model) = (World::new(), Model::start(smooth));
    let waiting = world.goal(&model, &[]).expect(3).json()["id"].take();
    world.go(&model, &["--no-apply"]).expect(0);
    world.settings("rules.frozen = { tools = ['files_write'], then = 'deny' }");
    world.run(&["run", "more", "--continue", "last", "--approve-plan"]).expect(0);
    assert_has(&results(&model)[0], "[rules.frozen]");
    world.run(&["approve", waiting.as_str().unwrap()]).expect(0);
    assert_has(&results(&model)[0], "[rules.frozen]");
}
