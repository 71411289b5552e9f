//! The default workflow: contexts, approval, questions and artifacts.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::support::script::*;
use crate::support::{Model, Reply, World, assert_has, assert_lacks, call};

#[test]
fn nothing_executes_until_the_plan_is_approved_from_another_process() {
    let (world, model) = (World::new(), Model::start(smooth));
    let waiting = world.goal(&model, &[]).expect(3).json();
    assert_eq!(waiting["status"], "waiting");
    assert_eq!(waiting["waiting"][0]["artifact"]["tasks"][0]["id"], "work");
    world.run(&["resume", "last"]).expect(3).says("Approve this plan?").says("goal: do work");
    let phases = |model: &Model| model.requests().iter().map(|it| it.phase()).collect::<Vec<_>>();
    assert_eq!(phases(&model), ["research", "plan"]);
    assert!(world.snapshot().is_empty());

    world
        .run(&["approve", &waiting["id"].as_str().unwrap()[..6]])
        .expect(0)
        .says("added   out.txt");
    assert_eq!(phases(&model), ["research", "plan", "execute", "execute", "verify", "verify"]);
    assert_eq!(world.read("out.txt").unwrap(), "done\n");
    assert_eq!(world.run(&["runs", "--json"]).json()[0]["status"], "done");
    world.run(&["approve", "last"]).expect(2).says("waits for nothing");
}

#[test]
fn a_rejection_plans_again_with_the_reason_in_a_fresh_context() {
    let (world, model) = (World::new(), Model::start(smooth));
    world.goal(&model, &[]).expect(3);
    world.run(&["reject", "last", "--reason", "use tabs"]).expect(3);
    world.run(&["reject", "last", "--reason", "be brief"]).expect(3);
    let plans = model.openings("plan");
    assert_eq!(plans[0].input("revision_reason"), None);
    assert_has(plans[1].input("revision_reason").unwrap(), "use tabs");
    assert_has(plans[1].input("previous_plan").unwrap(), "do work");
    assert_has(plans[2].input("earlier_rejections").unwrap(), "use tabs");
    assert_eq!((model.openings("research").len(), model.openings("execute").len()), (1, 0));
    world.run(&["show", "last"]).expect(0).says("The user rejected the plan: be brief");
}

#[test]
fn an_edited_plan_is_validated_and_then_runs() {
    let (world, model) = (World::new(), Model::start(smooth));
    world.goal(&model, &[]).expect(3);
    let (file, edit) = (world.outside("plan.json"), |task| {
        json!({ "summary": "mine", "tasks": [task] }).to_string()
    });
    world.file(&file, edit(task("mine", &["ghost"], None)));
    world
        .run(&["approve", "last", "--edited", file.to_str().unwrap()])
        .expect(3)
        .says("`mine` depends on `ghost`");
    world.run(&["approve", "last"]).expect(3);
    world.file(&file, edit(task("mine", &[], None)));
    world.run(&["approve", "last", "--edited", file.to_str().unwrap()]).expect(0);
    assert_eq!(model.openings("execute")[0].task().unwrap(), "mine");
}

#[test]
fn only_execute_changes_the_runs_files_and_the_folder_waits_for_verify() {
    let world = World::new();
    let folder = world.workspace.clone();
    let model = model(move |request| {
        assert_eq!(folder.read_dir().unwrap().count(), 0, "the folder changed early");
        match (request.phase(), request.turn) {
            ("plan", 1) => Some(plan([task("work", &[], Some("touch by-check; test -f out.txt"))])),
            ("execute", _) => None,
            (phase, 0) => Some(write(&format!("by-{phase}"), "x").and("files_list", json!({}))),
            _ => None,
        }
    });
    world.goal(&model, &["--approve-plan"]).expect(0);
    assert_eq!(
        world.snapshot().into_keys().collect::<Vec<_>>(),
        [std::path::PathBuf::from("out.txt")]
    );
    assert_eq!(
        model.requests().last().unwrap().results[1],
        "by-verify (1 bytes)\nout.txt (5 bytes)\n"
    );
}

#[test]
fn an_unclear_goal_ends_in_a_question_whose_answer_reaches_every_phase() {
    let world = World::new();
    let model = model(|it| {
        (it.phase() == "research" && it.turn == 0)
            .then(|| call("ask_user", json!({ "question": "Which file?" })))
    });
    let waiting = world.goal(&model, &["--approve-plan"]).expect(3).json();
    assert_eq!(waiting["waiting"][0]["question"], "Which file?");
    world.run(&["approve", "last"]).expect(2);
    world.run(&["answer", "last", "the ledger"]).expect(0);
    assert_eq!(model.openings("research").len(), 1);
    assert_eq!(model.requests()[1].results, ["the ledger"]);
    for phase in ["plan", "execute", "verify"] {
        assert_has(model.openings(phase)[0].input("answers").unwrap(), "the ledger");
    }
}

#[test]
fn a_task_that_needs_information_asks_and_starts_afresh() {
    let world = World::new();
    let model = model(|request| match (request.phase(), request.input("answers"), request.turn) {
        ("execute", None, 0) => Some(write("half.txt", "x")),
        ("execute", None, _) => {
            Some(submit(json!({ "status": "need-info", "summary": "Which colour?" })))
        }
        _ => None,
    });
    world.goal(&model, &["--approve-plan"]).expect(3).says("Which colour?");
    world.run(&["answer", "last", "bay"]).expect(0);
    assert_eq!((world.read("half.txt"), world.read("out.txt").is_some()), (None, true));
}

#[test]
fn invalid_plans_are_put_back_with_what_is_wrong() {
    let with = |key: &str, value| {
        let mut task = task("a", &[], None);
        task[key] = value;
        vec![task]
    };
    let cases = [
        (vec![task("a", &[], None), task("a", &[], None)], "the id `a` is used twice"),
        (vec![task("a", &["b"], None)], "`a` depends on `b`"),
        (vec![task("a", &["b"], None), task("b", &["a"], None)], "cycle"),
        (vec![task("../a", &[], None)], "must be a short word"),
        (with("tools", json!(["files_reed"])), "no tool `files_reed`. Did you mean `files_read`?"),
        (with("check", json!({ "tool": "pytest", "arguments": {} })), "no tool `pytest`"),
        (
            with("check", json!({ "tool": "shell_run", "arguments": {} })),
            "\"command\" is a required property",
        ),
        (with("agent", json!("verify")), "no agent `verify`"),
        (with("goal", json!(5)), "at /tasks/0/goal"),
    ];
    let (world, plans) = (World::new(), cases.clone());
    world.settings("agents.plan.max_repairs = 9");
    let model = model(move |it| {
        plans.get(it.turn).filter(|_| it.phase() == "plan").map(|case| plan(case.0.clone()))
    });
    world.goal(&model, &[]).expect(3);
    let results = model.requests().pop().unwrap().results;
    assert_eq!(results.len(), cases.len());
    results.iter().zip(cases).for_each(|(result, (_, expected))| assert_has(result, expected));
}

#[test]
fn repairs_and_turns_are_bounded() {
    let world = World::new();
    let invalid = Model::start(|_| submit(json!({ "summary": 1 })));
    world.goal(&invalid, &[]).expect(1).says("4 invalid results (max_repairs)");
    assert_eq!(invalid.requests().len(), 4);

    world.settings("agents.research.max_turns = 5");
    let chatty = Model::start(|_| Reply { text: "Hm.".into(), ..Reply::default() });
    world.goal(&chatty, &[]).expect(1).says("used all 5 of its turns");
    assert_eq!(chatty.requests().len(), 5);
}

#[test]
fn independent_tasks_overlap_and_a_dependent_one_sees_both() {
    let (world, met) = (World::new(), (Mutex::new(0), Condvar::new()));
    let model =
        model(move |request| match (request.phase(), request.task().as_deref(), request.turn) {
            ("plan", ..) => Some(plan([
                task("c", &["a", "b"], None),
                task("a", &[], None),
                task("b", &[], None),
            ])),
            ("execute", Some("c"), 0) => Some(shell("cat a b > c")),
            ("execute", Some(id), 0) => {
                let mut arrived = met.0.lock().unwrap();
                *arrived += 1;
                met.1.notify_all();
                let waited =
                    met.1.wait_timeout_while(arrived, Duration::from_secs(20), |it| *it < 2);
                assert!(!waited.unwrap().1.timed_out(), "the tasks ran one after the other");
                Some(write(id, id))
            }
            _ => None,
        });
    world.goal(&model, &["--approve-plan"]).expect(0);
    assert_eq!(world.read("c").unwrap(), "ab");
    assert_has(model.openings("execute")[2].input("finished_dependencies").unwrap(), "I did it");
}

#[test]
fn tasks_that_change_one_file_lose_no_update() {
    let world = World::new();
    world.file("log", "");
    let model = model(|request| match (request.phase(), request.turn) {
        ("plan", _) => Some(plan(["a", "b", "c"].map(|id| task(id, &[], Some("true"))))),
        ("execute", 0) => Some(shell(&format!("echo {} >> log", request.task()?))),
        _ => None,
    });
    world.goal(&model, &["--approve-plan"]).expect(0).says("runs again");
    let mut lines: Vec<_> = world.read("log").unwrap().lines().map(String::from).collect();
    lines.sort();
    assert_eq!(lines, ["a", "b", "c"]);
}

#[test]
fn a_plan_can_narrow_a_tasks_tools() {
    let world = World::new();
    let model = model(|request| {
        let mut task = task("work", &[], None);
        task["tools"] = json!(["files_read"]);
        (request.phase() == "plan").then(|| plan([task]))
    });
    world.goal(&model, &["--approve-plan"]).expect(0);
    let last = model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap();
    assert_eq!(last.tools, ["files_read", "result_read", "submit"]);
    assert_has(&last.results[0], "There is no tool `files_write` here");
    assert!(world.snapshot().is_empty());
}

#[test]
fn a_submission_beside_a_failed_call_is_not_accepted() {
    let world = World::new();
    let model =
        doing(|| shell("false").and("submit", json!({ "status": "pass", "summary": "too soon" })));
    let report = world.goal(&model, &["--approve-plan"]).expect(0);
    assert_lacks(&report.stdout, "too soon");
}

#[test]
fn a_continued_run_starts_from_settings_findings_lessons_and_changes() {
    let world = World::new();
    let model = model(|request| match (request.phase(), request.input("goal")?, request.turn) {
        ("execute", "the goal", _) if request.input("lessons").is_none() => {
            Some(fail("mind the gap"))
        }
        ("execute", "also shout", 0) => Some(shell("tr a-z A-Z < out.txt > loud.txt")),
        _ => None,
    });
    let first = world.goal(&model, &["--approve-plan", "--no-apply"]).expect(0).json();
    assert!(world.snapshot().is_empty());

    let mut elsewhere = world.command(&[
        "run",
        "also shout",
        "--continue",
        first["id"].as_str().unwrap(),
        "--approve-plan",
    ]);
    crate::support::Output::from(elsewhere.current_dir(&world.home).output().unwrap()).expect(0);
    assert_eq!(
        (world.read("out.txt").unwrap(), world.read("loud.txt").unwrap()),
        ("done\n".into(), "DONE\n".into())
    );
    let research = model.openings("research").pop().unwrap();
    for carried in ["the goal", "the findings", "mind the gap"] {
        assert_has(research.input("earlier_run").unwrap(), carried);
    }
}

#[test]
fn each_phase_can_have_its_own_model() {
    let (mut world, usual, special) = (World::new(), Model::start(smooth), Model::start(smooth));
    world.environment.push(("ANTHROPIC_API_KEY".into(), "test-key".into()));
    let agent = format!(
        "model = 'anthropic/big'\nbase_url = '{}'\ninstructions = 'Plan in French.'",
        special.0.url("")
    );
    world.settings(&format!("[agents.plan]\n{agent}\n[agents.planer]\nmax_turns = 1"));
    world
        .goal(&usual, &["--approve-plan"])
        .expect(0)
        .says("[agents.planer] names no agent of this workflow. Did you mean `plan`?");
    assert_eq!((usual.openings("plan").len(), special.requests().len()), (0, 1));
    assert!(special.requests()[0].system.ends_with("Plan in French."));
}
