"""A chat API in which any process takes any request, and a resume token is the only credential.

pip install fastapi uvicorn
REDSTORE_URL=redis://localhost:6379 uvicorn examples.fastapi_app:app --workers 4

TOKEN=$(curl -sX POST localhost:8000/conversations | jq -r .token)
curl localhost:8000/ask -H "Authorization: Bearer $TOKEN" --json '{"id": "1", "text": "hi"}'
"""

import asyncio
import os
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

import redstore
from redstore import Message, Session, Store, Turn


async def reply_to(text: str, history: list[Message]) -> str:
    """Call your model here."""
    return f"You said {text!r}, after {len(history)} earlier messages."


async def handle(turn: Turn, text: str) -> str:
    """Runs once at a time for each conversation, in whichever process has room."""
    reply = await reply_to(text, await turn.history(last=20))
    turn.append(Message("user", text), Message("assistant", reply))
    return reply


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with Store.from_url(os.environ["REDSTORE_URL"], namespace="chat-api") as store:
        worker = store.worker(handle)
        running = asyncio.create_task(worker.run())
        app.state.store = store
        try:
            yield
        finally:
            await worker.stop(grace=20)  # What is unfinished by then goes to another process.
            await running


app = FastAPI(lifespan=lifespan)


async def get_store(request: Request) -> Store:
    return request.app.state.store


AppStore = Annotated[Store, Depends(get_store)]


async def get_session(
    store: AppStore, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
) -> Session:
    session = await store.sessions.load_by_resume_token(bearer.credentials)
    if session is None:
        raise HTTPException(401, "Unknown or expired token.", {"WWW-Authenticate": "Bearer"})
    return session


Resumed = Annotated[Session, Depends(get_session)]


class Incoming(BaseModel):
    """The client picks `id`, and repeats it when it retries."""

    id: str = Field(min_length=1, max_length=100)
    text: str = Field(min_length=1, max_length=10_000)


@app.post("/conversations", status_code=201)
async def start(store: AppStore):
    session = Session(agent_id="chat-api")
    await store.sessions.save_session(session)
    return {"token": await store.sessions.create_resume_token(session.id)}


@app.post("/send", status_code=202)
async def send(message: Incoming, session: Resumed, store: AppStore):
    """Returns once the message is stored, as a webhook should."""
    return {"new": await store.send(session.id, message.text, id=message.id)}


@app.post("/ask")
async def ask(message: Incoming, session: Resumed, store: AppStore):
    """Waits for the reply. A retry gets the same reply, and the handler does not run again."""
    return {"reply": await store.ask(session.id, message.text, id=message.id, timeout=30)}


@app.get("/history")
async def history(session: Resumed):
    return [{"role": message.role, "content": message.content} for message in session.messages]


STATUS = {
    redstore.HandlerError: 502,
    redstore.TimedOutError: 504,
    redstore.TooLargeError: 429,  # The conversation's mailbox is full.
    redstore.UnavailableError: 503,
    redstore.OutcomeUnknownError: 503,
}


@app.exception_handler(redstore.RedstoreError)
async def failed(request: Request, error: redstore.RedstoreError):
    # The error's text names keys and quotes the handler's failure, which are not for clients.
    return JSONResponse({"detail": type(error).__name__}, STATUS.get(type(error), 500))
