//! Sources, signatures and the lock file.

use std::fs;

use base64::prelude::*;
use serde_json::json;

use crate::support::server::{Server, respond};
use crate::support::{Daemon, World, assert_has, guest};

/// Serves the files of the world's workspace.
fn file_server(world: &World) -> Server {
    let root = world.workspace.clone();
    Server::start(move |request| {
        fs::read(root.join(&request.path[1..]))
            .map_or(respond(404, &[], ""), |it| respond(200, &[], it))
    })
}

fn publisher() -> (World, String) {
    let world = World::with_tools();
    world.file("mirror.wasm", fs::read(guest("mirror")).unwrap());
    world
        .file("set/one/SKILL.md", "First.")
        .file("set/two/SKILL.md", "Second.")
        .file("set/two/notes.md", "Notes.");
    world
        .shell(
            "minisign -G -W -p key.pub -s key.secret; minisign -G -W -p other.pub -s other.secret",
        )
        .expect(0);
    let key = world.read("key.pub").unwrap().lines().last().unwrap().to_owned();
    (world, key)
}

fn installed(world: &World) -> Vec<String> {
    let skills = world.run(&["skill", "list", "--json"]).json();
    skills
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["built_in"] == false)
        .map(|it| it["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn urls_give_components_archives_and_single_guides() {
    let (author, _) = publisher();
    author.shell("tar czf set.tar.gz set; python3 -m zipfile -c two.skill set/two").expect(0);
    let server = file_server(&author);
    for (path, expected) in [
        ("/mirror.wasm", &["mirror"][..]),
        ("/set.tar.gz", &["one", "two"]),
        ("/two.skill", &["two"]),
        ("/set/one/SKILL.md", &["one"]),
    ] {
        let user = World::new();
        user.run(&["skill", "add", &server.url(path), "--yes"]).expect(0);
        assert_eq!(installed(&user), expected);
    }
    author.run(&["skill", "add", &server.url("/gone.wasm"), "--yes"]).expect(1).says("404");
    author
        .run(&["skill", "add", "http://example.invalid/a.wasm"])
        .expect(2)
        .says("is not a source");
}

#[test]
fn downloads_and_archives_are_bounded_and_stay_in_the_store() {
    let world = World::with_tools();
    let make = r#"
import io, sys, tarfile, zipfile
def tar(name, *entries):
    with tarfile.open(name, "w:gz") as archive:
        for path, content in entries:
            info = tarfile.TarInfo(path)
            if isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
outside, guide = sys.argv[1], ("a/SKILL.md", b"Fine.")
tar("up.tgz", guide, ("../../../escaped", b"x"))
tar("absolute.tgz", guide, (outside + "/escaped", b"x"))
tar("through.tgz", guide, ("link", outside), ("link/escaped", b"x"))
tar("reads.tgz", guide, ("a/loot", outside + "/secret"), ("b", outside))
tar("bomb.tgz", guide, ("a/zeros", bytes(5 << 20)))
with zipfile.ZipFile("up.zip", "w") as archive:
    archive.writestr("..\\..\\..\\escaped", "x")
open("big.wasm", "wb").write(bytes(3 << 20))
"#;
    let outside = world.outside("outside");
    world
        .file(outside.join("secret"), "CANARY")
        .file(outside.join("SKILL.md"), "CANARY")
        .file("make.py", make);
    world.shell(&format!("python3 make.py {}", outside.display())).expect(0);
    let (server, before) = (file_server(&world), World::snapshot_of(&outside));
    world.settings("[limits]\nwrite_mib = 2\ncomponent_mib = 2");
    let add = |name: &str| world.run(&["skill", "add", &server.url(&format!("/{name}")), "--yes"]);
    for (name, why) in [
        ("up.tgz", "leads outside"),
        ("absolute.tgz", "leads outside"),
        ("up.zip", "leads outside"),
        ("through.tgz", ""),
        ("bomb.tgz", "more than 2 MiB"),
        ("big.wasm", "larger than 2 MiB"),
    ] {
        add(name).expect(1).says(why);
    }
    add("reads.tgz").expect(0);
    assert_eq!(installed(&world), ["a"]);
    world.call("skill_read", json!({ "name": "a", "path": "loot" })).expect(1);
    assert_eq!(World::snapshot_of(&outside), before);
    assert_eq!(world.home.join("tmp").read_dir().unwrap().count(), 0);
}

const COMMIT: &str =
    "git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm change";

#[test]
fn a_lock_file_gives_a_teammate_the_same_skills_after_the_source_has_moved_on() {
    let ((author, _), user, mut teammate) = (publisher(), World::with_tools(), World::with_tools());
    author.shell(&format!("cd set; git init -q; {COMMIT}; git tag v1")).expect(0);
    let repository = format!("git+file://{}", author.workspace.join("set").display());
    user.run(&["skill", "add", &format!("{repository}#v1:two"), "--yes"]).expect(0);
    assert_eq!(installed(&user), ["two"]);
    user.run(&["skill", "add", &repository, "--yes"]).expect(0).says("Installed one");
    user.file("vendor/echo.wasm", fs::read(guest("mirror")).unwrap())
        .run(&["skill", "add", "vendor/echo.wasm", "--name", "echo", "--yes"])
        .expect(0);
    user.run(&["skill", "lock"]).expect(0);
    assert_has(&user.read("tackroom.lock").unwrap(), "source = \"./vendor/echo.wasm\"");

    author.file("set/one/SKILL.md", "Changed.").shell(&format!("cd set; {COMMIT}")).expect(0);
    teammate.workspace = teammate.outside("clone");
    crate::support::recording::copy_folder(&user.workspace, &teammate.workspace);
    teammate.run(&["skill", "sync"]).expect(2).says("Pass --yes");
    teammate
        .file("vendor/echo.wasm", fs::read(guest("probe")).unwrap())
        .run(&["skill", "sync", "--yes"])
        .expect(1)
        .says("no longer has the digest");
    assert!(installed(&teammate).is_empty());
    teammate
        .file("vendor/echo.wasm", fs::read(guest("mirror")).unwrap())
        .run(&["skill", "sync", "--yes"])
        .expect(0);
    assert_eq!(teammate.run(&["skill", "list"]).stdout, user.run(&["skill", "list"]).stdout);
    teammate.run(&["skill", "sync"]).expect(0).says("installed already");
}

#[test]
fn with_a_publishers_key_an_unsigned_or_altered_skill_is_refused() {
    let ((author, key), user) = (publisher(), World::with_tools());
    let server = file_server(&author);
    let folder = author.workspace.join("set").display().to_string();
    user.settings(&format!("[publishers]\n'{}' = '{key}'\n'{folder}' = '{key}'", server.url("/")));
    let add = |source: &str| user.run(&["skill", "add", source, "--yes"]);
    let url = server.url("/mirror.wasm");
    add(&url).expect(1).says("it is not signed");
    author.shell("minisign -S -s other.secret -m mirror.wasm").expect(0);
    add(&url).expect(1).says("not signed with the key");
    author.shell("minisign -S -s key.secret -m mirror.wasm").expect(0);
    add(&url).expect(0);
    author.file("mirror.wasm", fs::read(guest("probe")).unwrap());
    add(&url).expect(1).says("it was altered");
    author.shell("\"$TACKROOM\" skill sign mirror.wasm --key key.secret; minisign -V -p key.pub -m mirror.wasm").expect(0);

    author.run(&["skill", "sign", "set/two", "--key", "key.secret"]).expect(0);
    add(&format!("{folder}/one/../two")).expect(0);
    add(&folder).expect(1).says("one is refused");
    author.file("set/two/notes.md", "Altered.");
    add(&format!("{folder}/two")).expect(1).says("it was altered");
}

#[test]
fn skills_are_published_to_and_pulled_from_a_real_registry_with_dockers_credentials() {
    let ((author, key), user) = (publisher(), World::with_tools());
    let root = author.outside("registry").display().to_string();
    let config = format!(
        "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {root}}}}}\nhttp: {{addr: '127.0.0.1:0'}}\n\
         auth: {{htpasswd: {{realm: test, path: users}}}}"
    );
    author.file("registry.yml", config).shell("htpasswd -Bbc users author test-password").expect(0);
    let registry = Daemon::start(author.program("docker-registry").args(["serve", "registry.yml"]));
    let address = registry.wait_for("listening on ").split('"').next().unwrap().to_owned();
    let reference = |name: &str| format!("oci://{address}/acme/{name}:1.0");

    author
        .run(&["skill", "publish", "mirror.wasm", &reference("mirror")])
        .expect(1)
        .says("docker login");
    let login = json!({ "auths": { &address: { "auth": BASE64_STANDARD.encode("author:test-password") } } }).to_string();
    for world in [&author, &user] {
        world.file(world.outside(".docker/config.json"), &login);
    }
    author.run(&["skill", "sign", "mirror.wasm", "--key", "key.secret"]).expect(0);
    author
        .run(&["skill", "publish", "mirror.wasm", &reference("mirror")])
        .expect(0)
        .says(", signed,");
    author.run(&["skill", "publish", "set/two", &reference("two")]).expect(0).says("unsigned");

    user.run(&["skill", "add", &reference("two"), "--yes"]).expect(0);
    assert_eq!(
        user.call("skill_read", json!({ "name": "two", "path": "notes.md" })).text(),
        "Notes."
    );
    user.settings(&format!("publishers.'oci://{address}/acme' = '{key}'"));
    user.run(&["skill", "add", &reference("two"), "--yes"]).expect(1).says("it is not signed");
    let added =
        user.run(&["skill", "add", &reference("mirror"), "--yes", "--json"]).expect(0).json();
    assert_eq!(user.call("mirror_echo", json!({ "input": "pulled" })).text(), "pulled");

    let pinned = added["origin"]["source"].as_str().unwrap();
    user.run(&["skill", "add", pinned]).expect(0).says("installed already");
    let hex = pinned.rsplit(':').next().unwrap();
    let manifest = author
        .read(format!("{root}/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
        .unwrap();
    assert!(
        manifest.contains("application/vnd.wasm.config.v0+json")
            && manifest.contains("\"application/wasm\"")
    );
}
