use reeve_core::transcript::Message;
use reeve_models::{Api, Model, Request, Settings};
use reeve_standins::model::{KEY, ModelServer, Reply};

#[tokio::test]
async fn a_turn_arrives_in_both_formats() {
    for api in [Api::OpenAi, Api::Anthropic] {
        let server = ModelServer::start(|_| async { Reply::text("Hello") }).await;
        let model = Model::new(Settings::new(api, server.url(), "scripted")).unwrap();
        let messages = [Message::User { text: "Hi".into() }];
        let request = Request { instructions: "Be brief.", messages: &messages, tools: &[] };
        let task = async { model.complete(Some(&KEY.into()), request, |_| {}).await };
        assert_eq!(task.await.unwrap().turn.text, "Hello");
    }
}
