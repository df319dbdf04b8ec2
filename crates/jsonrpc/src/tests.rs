use reach_core::json;

use super::*;

fn read(text: &str) -> Option<Message> {
    Message::read(json::parse(text).unwrap())
}

fn read_response(text: &str) -> Response {
    Response::read(json::parse(text).unwrap()).unwrap()
}

#[test]
fn a_message_is_written_just_as_it_was_read() {
    let texts = [
        r#"{"jsonrpc":"2.0","id":123456789012345678901234567890,"method":"add","params":{"price":1.10}}"#,
        r#"{"jsonrpc":"2.0","id":"a","method":"add","params":{"$serde_json::private::Number":"1"}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
        r#"{"jsonrpc":"2.0","id":1,"result":null}"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"No JSON."}}"#,
        r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32022,"message":"Too new.","data":{"supported":[]}}}"#,
    ];
    for text in texts {
        assert_eq!(json::compact(&read(text).unwrap()), text);
    }
}

#[test]
fn the_method_and_the_id_tell_the_kind_of_a_message() {
    assert!(matches!(read(r#"{"id":null,"method":"ping"}"#), Some(Message::Request(_))));
    assert!(matches!(read(r#"{"method":"ping"}"#), Some(Message::Notification(_))));
    assert!(matches!(read(r#"{"id":1}"#), Some(Message::Response(_))));
    assert!(read(r#"{"id":1,"method":7}"#).is_none());
    assert!(read(r#"[{"id":1,"method":"ping"}]"#).is_none());
}

#[test]
fn an_error_outweighs_a_result_unless_it_is_null() {
    assert_eq!(read_response(r#"{"result":{},"error":{"code":-32603}}"#).error_code(), Some(codes::INTERNAL_ERROR));
    assert_eq!(read_response(r#"{"result":7,"error":null}"#).outcome.unwrap(), 7);
}

#[test]
fn an_error_whose_code_is_no_integer_keeps_its_words() {
    let error = read_response(r#"{"error":{"code":"E42","message":"Out of stock"}}"#).outcome.unwrap_err();
    assert_eq!(error.code(), None);
    assert_eq!(error.to_string(), r#"Out of stock (error "E42")"#);
}
