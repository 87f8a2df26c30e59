"""Reads an OTLP/JSON request with OpenTelemetry's own definitions, and writes it out again.

An unknown member or a wrong type is an error. What comes out has been through the binary encoding,
so it is what a collector would hold.
"""

import base64
import json
import sys

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest


def recode_ids(request, recode):
    """OTLP spells ids in hex, where protobuf's JSON has base64."""
    for resource in request["resourceLogs"]:
        for scope in resource["scopeLogs"]:
            for record in scope["logRecords"]:
                for name in {"traceId", "spanId"} & record.keys():
                    record[name] = recode(record[name])
    return request


for line in sys.stdin:
    sent = recode_ids(json.loads(line), lambda id: base64.b64encode(bytes.fromhex(id)).decode())
    wire = json_format.ParseDict(sent, ExportLogsServiceRequest()).SerializeToString()
    held = json_format.MessageToDict(
        ExportLogsServiceRequest.FromString(wire), use_integers_for_enums=True
    )
    print(json.dumps(recode_ids(held, lambda id: base64.b64decode(id).hex())))
