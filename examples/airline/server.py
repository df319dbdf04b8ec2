"""An airline's booking system, with made-up records. It does what it is told, and knows no policy."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Record = dict[str, Any]


def flight(origin: str, destination: str, status: str = "available", fare: int = 100) -> Record:
    record: Record = {"origin": origin, "destination": destination, "status": status}
    if status == "available":
        record["prices"] = {"basic_economy": fare - 40, "economy": fare, "business": fare * 3}
    return record


FLIGHTS = {
    ("F1", "2024-05-20"): flight("PDX", "AUS"),
    ("F1", "2024-05-21"): flight("PDX", "AUS", fare=130),
    ("F2", "2024-05-21"): flight("PDX", "BNA"),
    ("F3", "2024-05-13"): flight("AUS", "PDX", "landed"),
    ("F3", "2024-05-14"): flight("AUS", "PDX", "cancelled"),
}


def segment(number: str, date: str, cabin: str) -> Record:
    found = FLIGHTS[number, date]
    route = {"origin": found["origin"], "destination": found["destination"]}
    return {"flight_number": number, "date": date, "price": found.get("prices", {}).get(cabin, 100), **route}


def reservation(id: str, cabin: str, number: str, date: str, created_at: str = "2024-05-02T09:00:00") -> Record:
    only = segment(number, date, cabin)
    return {
        "reservation_id": id,
        "user_id": "c7",
        "origin": only["origin"],
        "destination": only["destination"],
        "flight_type": "one_way",
        "cabin": cabin,
        "flights": [only],
        "passengers": [{"first_name": "P1", "last_name": "C7", "dob": "1990-01-01"}],
        "payment_history": [{"payment_id": "card1", "amount": only["price"]}],
        "created_at": created_at,
        "total_baggages": 0,
        "nonfree_baggages": 0,
        "insurance": "no",
    }


RESERVATIONS = {
    "R1": reservation("R1", "economy", "F1", "2024-05-20"),
    "R2": reservation("R2", "basic_economy", "F1", "2024-05-20", created_at="2024-05-15T08:00:00"),
    "R3": reservation("R3", "business", "F3", "2024-05-13"),
    "R4": reservation("R4", "economy", "F3", "2024-05-14"),
}
USERS: dict[str, Record] = {
    "c7": {
        "membership": "silver",
        "payment_methods": {"card1": {"source": "credit_card"}, "gift1": {"source": "gift_card", "amount": 80}},
        "reservations": list(RESERVATIONS),
    }
}


def charge(trip: Record, payment_id: str, amount: float) -> None:
    method = USERS[trip["user_id"]]["payment_methods"][payment_id]
    if "amount" in method:
        method["amount"] -= amount
    trip["payment_history"].append({"payment_id": payment_id, "amount": amount})


def book(body: Record) -> Record:
    id, payments = f"R{len(RESERVATIONS) + 1}", body.pop("payment_methods")
    flights = [segment(f["flight_number"], f["date"], body["cabin"]) for f in body["flights"]]
    trip = dict(body, reservation_id=id, flights=flights, payment_history=[], created_at="2024-05-15T15:00:00")
    for payment in payments:
        charge(trip, payment["payment_id"], payment["amount"])
    USERS[body["user_id"]]["reservations"].append(id)
    RESERVATIONS[id] = trip
    return trip


def change_flights(trip: Record, body: Record) -> Record:
    kept = {(f["flight_number"], f["date"]): f for f in trip["flights"] if body["cabin"] == trip["cabin"]}
    keys = [(f["flight_number"], f["date"]) for f in body["flights"]]
    flights = [kept.get(key) or segment(*key, body["cabin"]) for key in keys]
    difference = sum(f["price"] for f in flights) - sum(f["price"] for f in trip["flights"])
    charge(trip, body["payment_id"], difference * len(trip["passengers"]))
    trip.update(cabin=body["cabin"], flights=flights)
    return trip


def change_bags(trip: Record, body: Record) -> Record:
    charge(trip, body["payment_id"], 50 * max(0, body["nonfree_baggages"] - trip["nonfree_baggages"]))
    trip.update(total_baggages=body["total_baggages"], nonfree_baggages=body["nonfree_baggages"])
    return trip


def cancel(trip: Record) -> Record:
    for payment in list(trip["payment_history"]):
        charge(trip, payment["payment_id"], -payment["amount"])
    trip["status"] = "cancelled"
    return trip


def send_certificate(user: Record, amount: float) -> Record:
    id = f"certificate{len(user['payment_methods']) + 1}"
    user["payment_methods"][id] = {"source": "certificate", "amount": amount}
    return {"payment_id": id, "amount": amount}


def route(method: str, path: str, body: Record) -> Record:
    match method, *path.split("/")[1:]:
        case "GET", "users", id:
            return USERS[id]
        case "GET", "reservations", id:
            return RESERVATIONS[id]
        case "GET", "flights", number, date:
            return FLIGHTS[number, date]
        case "POST", "reservations":
            return book(body)
        case "PUT", "reservations", id, "flights":
            return change_flights(RESERVATIONS[id], body)
        case "PUT", "reservations", id, "baggages":
            return change_bags(RESERVATIONS[id], body)
        case "PUT", "reservations", id, "passengers":
            RESERVATIONS[id]["passengers"] = body["passengers"]
            return RESERVATIONS[id]
        case "POST", "reservations", id, "cancellation":
            return cancel(RESERVATIONS[id])
        case "POST", "users", id, "certificates":
            return send_certificate(USERS[id], body["amount"])
    raise KeyError(path)


class Handler(BaseHTTPRequestHandler):
    def answer(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            status, reply = 200, route(self.command, self.path, body)
        except KeyError as missing:
            status, reply = 404, {"message": f"There is no {missing}."}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = answer


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("Server is ready", flush=True)
server.serve_forever()
