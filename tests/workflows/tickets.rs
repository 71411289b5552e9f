//! The support example, with its real order service.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::recording::{Recording, copy_folder};
use crate::support::server::Server;
use crate::support::{Model, Output, World, assert_has, assert_lacks, orders};

pub struct Shop {
    pub world: World,
    pub service: Server,
    pub model: Model,
}

pub fn example(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/support-tickets").join(file)
}

impl Shop {
    pub fn open() -> Self {
        let world = World::new();
        copy_folder(&example("project"), &world.workspace);
        let service = orders::start(|| world.command(&[]));
        Self { world, service, model: Recording::of(&example("")).play() }
    }

    pub fn run(&self, flags: &[&str]) -> Output {
        let mut run = self.world.goal_command(&self.model, "answer the ticket", flags);
        run.arg("--config")
            .arg(example("tackroom.toml"))
            .arg("--workflow")
            .arg(example("workflow.toml"));
        run.output().unwrap().into()
    }

    pub fn refunds(&self) -> Vec<Value> {
        self.service
            .received()
            .iter()
            .filter(|it| it.method == "POST")
            .map(|it| it.body.parse().unwrap())
            .collect()
    }
}

#[test]
fn a_batch_of_tickets_takes_every_route() {
    let (shop, tickets) = (Shop::open(), example("tickets.csv"));
    let flags = ["--batch", tickets.to_str().unwrap()];
    let rows = shop.run(&flags).expect(3).json();
    assert_eq!((&rows[0]["status"], shop.refunds().len()), (&json!("waiting"), 0));
    shop.world.run(&["approve", rows[0]["id"].as_str().unwrap()]).expect(0);

    let rows = shop.run(&flags).expect(0).json();
    assert_eq!(shop.refunds(), [json!({ "order": "A100", "amount": 42.0 })]);
    assert_eq!(rows[0]["output"]["reference"], "R-A100");
    assert_has(rows[1]["review"][0].as_str().unwrap(), "above this role's refund limit");
    assert_has(rows[2]["output"]["reply"].as_str().unwrap(), "45 days");
    assert_has(rows[3]["review"][0].as_str().unwrap(), "holds no whole order");
    assert_has(rows[4]["output"]["reply"].as_str().unwrap(), "on its way");
    shop.world.run(&["show", rows[2]["id"].as_str().unwrap()]).says("settle#1");
    let Shop { world, model, .. } = shop;
    rows.as_array()
        .unwrap()
        .iter()
        .for_each(|row| _ = world.run(&["replay", row["id"].as_str().unwrap()]).expect(0));
    model.requests().iter().for_each(|request| assert_lacks(&request.raw, orders::TOKEN));
}

#[test]
fn a_manager_may_refund_more_but_never_another_customers_order() {
    let shop = Shop::open();
    let ticket = |customer| {
        json!({ "customer": customer, "message": "The bridle in order A200 does not fit." })
            .to_string()
    };
    shop.run(&["--principal", "back-office", "--input", &ticket("c-9")])
        .expect(0)
        .says("another customer's");
    shop.run(&["--principal", "back-office", "--input", &ticket("c-2")]).expect(3);
    shop.world.run(&["approve", "last"]).expect(0);
    assert_eq!(shop.refunds(), [json!({ "order": "A200", "amount": 118.5 })]);
}

#[test]
fn a_silent_model_gets_the_fallback_reply() {
    let model = Model::start(|_| {
        std::thread::sleep(std::time::Duration::from_secs(60));
        super::say("late")
    });
    let ticket = format!("@{}", example("ticket.json").display());
    Shop { model, ..Shop::open() }
        .run(&["--input", &ticket])
        .expect(0)
        .says("time limit of 15 s")
        .says("A colleague will look");
}
