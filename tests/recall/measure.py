"""`make recall`: recall@5 of `tackroom memory search`, by keywords, by embeddings and by both.

The documents are Python's language reference (Python Software Foundation), as its standard library
carries them. questions.json is model-labelled: each question has a phrase from the passage that
answers it. Usage: measure.py TACKROOM
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from pydoc_data.topics import topics

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
questions = json.loads(Path(__file__).with_name("questions.json").read_text())
# No passage holds these words, so a search for one is by its question's vector alone.
stand_ins = {f"zzq{number}": question for number, question in enumerate(questions)}


def embed(text):
    tokens = tokenizer.encode(stand_ins.get(text, text), padding=None, truncation=Truncation(256))
    ids = numpy.array([tokens.ids])
    given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": ids * 0}
    return session.run(None, given)[0][0].mean(axis=0).tolist()


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"embedding": embed(it)} for it in texts]}).encode())

    def log_message(self, *_):
        pass


def main(tackroom, folder):
    def memory(*arguments):
        environment = {"TACKROOM_HOME": str(folder / "home"), "PATH": os.environ["PATH"]}
        command = [tackroom, "memory", *arguments, "--json"]
        return json.loads(subprocess.check_output(command, cwd=folder, env=environment))

    def recall(queries):
        found = (
            " ".join(" ".join(hit["text"] for hit in memory("search", it)).split())
            for it in queries
        )
        return sum(phrase in text for phrase, text in zip(questions.values(), found, strict=True))

    (folder / "docs").mkdir()
    for name, text in topics.items():
        (folder / "docs" / f"{name}.txt").write_text(text)
    passages = memory("add", "docs")["paths"][0]["passages"]
    whole = " ".join(" ".join(topics.values()).split())
    missing = [phrase for phrase in questions.values() if phrase not in whole]
    assert not missing, f"this Python's reference lacks {missing}"
    results = {"keywords": recall(questions)}

    server = HTTPServer(("127.0.0.1", 0), Embeddings)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (folder / "home" / "tackroom.toml").write_text(
        f"[memory.embeddings]\nmodel = 'compatible/minilm'\nbase_url = 'http://127.0.0.1:{server.server_port}'"
    )
    memory("add", "docs")
    results |= {"embeddings": recall(stand_ins), "both": recall(questions)}
    print(f"{len(questions)} questions over {passages} passages")
    for name, count in results.items():
        print(f"{name:<12}{count / len(questions):.2f}")


with tempfile.TemporaryDirectory() as scratch:
    main(os.path.abspath(sys.argv[1]), Path(scratch))
