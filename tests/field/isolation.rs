//! The programs have loopback as their only network, and it is not the machine's loopback.

use std::net::TcpListener;
use std::process::Command;

use rocscope_tests::CommandExt;

use crate::case::Case;

#[test]
fn loopback_is_the_only_interface_and_has_every_route() {
    let case = Case::new("isolation", "interfaces");
    let ip = |arguments: &[&str]| case.enter("ip").arg("ip").args(arguments).run().success().stdout;

    let interfaces = ip(&["-brief", "link", "show", "up"]);
    let names: Vec<_> = interfaces.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["lo"]);

    let routes = ip(&["route", "show", "table", "all"]);
    assert!(routes.contains("127.0.0.1"), "{routes}");
    assert!(routes.lines().all(|route| route.contains(" dev lo ")), "{routes}");
}

#[test]
fn a_server_outside_cannot_be_reached() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": < /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    Command::new("bash").args(["-c", &connect]).run().success();

    let case = Case::new("isolation", "server");
    let inside = case.enter("client").args(["bash", "-c", &connect]).run().exit_code(1);
    assert!(inside.stderr.contains("Connection refused"), "{inside}");
}
