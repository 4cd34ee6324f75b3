//! The page's recipes, on payloads of the shape that each sender documents.

use super::*;
use serde_json::json;

fn alerts(statuses: &[&str]) -> String {
    let alerts = statuses.iter().enumerate().map(|(index, status)| {
        json!({
            "status": status, "fingerprint": format!("f{index}"), "labels": { "alertname": format!("Disk{index}") },
            "annotations": { "description": "It is full" }, "values": { "B": 99 },
            "startsAt": "2030-01-01T10:00:00.157+01:00", "endsAt": "0001-01-01T00:00:00Z",
            "generatorURL": "https://example.com/graph",
        })
    });
    json!({ "version": "4", "status": "firing", "receiver": "reeve", "alerts": Vec::from_iter(alerts) })
        .to_string()
}

fn pipeline(status: &str) -> String {
    let attributes = json!({ "id": 31, "ref": "main", "sha": "abc", "status": status, "finished_at": "2030-01-01 09:00:00 UTC" });
    let project = json!({ "id": 1, "path_with_namespace": "team/app" });
    json!({ "object_kind": "pipeline", "object_attributes": attributes, "project": project }).to_string()
}

#[tokio::test]
async fn each_recipe_takes_its_senders_payloads() {
    let recipes =
        ["gitlab", "alerts", "grafana"].map(|name| block(PAGE, "toml", &format!("[channels.{name}]")));
    let world = start(&recipes.concat()).await;

    for (token, status, expected) in
        [("wrong", "failed", 401), (SECRET, "success", 200), (SECRET, "failed", 200)]
    {
        assert_eq!(send(&world, "gitlab", &[("x-gitlab-token", token)], &pipeline(status)).await.0, expected);
    }
    assert_eq!(
        send(&world, "alerts", &[("authorization", "Bearer wrong")], &alerts(&["firing"])).await.0,
        401
    );
    for statuses in [&["firing"][..], &["firing", "firing"], &["resolved", "firing"]] {
        let bearer = format!("Bearer {SECRET}");
        assert_eq!(send(&world, "alerts", &[("authorization", &bearer)], &alerts(statuses)).await.0, 200);
    }
    let (now, body) = (jiff::Timestamp::now().as_second(), alerts(&["resolved", "firing"]));
    for (time, expected) in [(now - 3600, 401), (now, 200)] {
        let (signature, time) = (hmac(SECRET, &format!("{time}:{body}")), time.to_string());
        let headers = [("x-grafana-alerting-signature", signature.as_str()), ("x-timestamp", &time)];
        assert_eq!(send(&world, "grafana", &headers, &body).await.0, expected);
    }

    let triggers = world.list("triggers").await;
    let texts: Vec<_> = triggers.iter().map(|trigger| trigger["text"].as_str().unwrap()).collect();
    let expected = [
        "Pipeline 31 failed on main at abc",
        "Disk0 is firing: It is full Labels: {\"alertname\":\"Disk0\"}",
        "Disk1 is firing: It is full Labels: {\"alertname\":\"Disk1\"}",
        "Disk0 is resolved: It is full Labels: {\"alertname\":\"Disk0\"}",
        "Disk1 is firing: It is full Values: {\"B\":99}",
    ];
    assert_eq!(texts, expected);
    assert!(triggers[1]["thread"] == triggers[3]["thread"] && triggers[1]["thread"] != triggers[2]["thread"]);
    assert_eq!(world.list("skipped").await.len(), 2);
}
