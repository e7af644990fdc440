//! Routes JSON-RPC messages to the agent. Handlers run one at a time, so any that has to wait is spawned.

use std::{io, sync::Arc};

use agent_client_protocol::{self as acp, JsonRpcResponse, Lines, on_receive_notification, on_receive_request};
use agent_client_protocol::{v1::Responder, v1::schema::*};
use futures_util::{FutureExt, SinkExt, TryStreamExt};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};

use crate::{agent::Agent, editor::Connection, error::Error};

const MAX_LINE_MIB: usize = 64;

pub(crate) async fn serve(agent: &Arc<Agent>) -> acp::Result<()> {
    let incoming = FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(MAX_LINE_MIB << 20));
    let outgoing = FramedWrite::new(tokio::io::stdout(), LinesCodec::new());
    acp::Agent
        .v1()
        .on_receive_request(
            async |request: InitializeRequest, responder, _| responder.respond(agent.initialize(request)),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, connection: Connection| {
                let opening = agent.clone().new_session(request, connection.clone());
                connection.spawn(opening.map(|opened| match opened {
                    // Respond first, because an editor drops notifications for a session that it does not know yet.
                    Ok((session, response)) => responder.respond(response).map(|()| session.announce_commands()),
                    Err(error) => responder.respond_with_result(Err(error.into())),
                }))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, connection: Connection| {
                respond_later(&connection, responder, agent.clone().load_session(request, connection.clone()))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ResumeSessionRequest, responder, connection: Connection| {
                respond_later(&connection, responder, agent.clone().resume_session(request, connection.clone()))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ListSessionsRequest, responder, connection: Connection| {
                respond_later(&connection, responder, agent.clone().list_sessions(request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: SetSessionConfigOptionRequest, responder, connection: Connection| {
                let session = agent.session(&request.session_id);
                respond_later(&connection, responder, async { session?.choose_model(request).await })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, connection: Connection| {
                let answer = agent.session(&request.session_id).map(|session| session.prompt(request.prompt));
                respond_later(&connection, responder, async { answer?.await.map(PromptResponse::new) })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: CloseSessionRequest, responder, _| {
                agent.close(&request.session_id);
                responder.respond(CloseSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |notice: CancelNotification, _| {
                agent.session(&notice.session_id).map(|session| session.cancel()).ok();
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Lines::new(SinkExt::<String>::sink_map_err(outgoing, io_error), incoming.map_err(io_error)))
        .await
}

fn respond_later<T: JsonRpcResponse>(
    connection: &Connection,
    responder: Responder<T>,
    answer: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> acp::Result<()> {
    connection.spawn(answer.map(|answer| responder.respond_with_result(answer.map_err(Into::into))))
}

fn io_error(error: LinesCodecError) -> io::Error {
    match error {
        LinesCodecError::Io(error) => error,
        LinesCodecError::MaxLineLengthExceeded => {
            io::Error::other(format!("the editor sent a message of over {MAX_LINE_MIB} MiB; attach less"))
        }
    }
}
