"""Generates the two task sets. `python tasks.py NAME` prints one as JSON Lines."""

import json
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass

type Task = dict[str, str]

SEARCH_COUNT, HELD_OUT_COUNT = 50, 100

PRODUCTS = "lamp kettle jacket backpack blender chair monitor rug toaster tent helmet printer".split()
MESSAGES = {
    "billing": [
        "I was charged twice for the {product}.",
        "The invoice for my {product} shows the wrong tax.",
        "My card was declined when I paid for the {product}.",
        "Why did the {product} cost more than the listed price?",
        "My coupon was not applied to the {product}.",
        "Please send a receipt for the {product}.",
    ],
    "shipping": [
        "My {product} has still not arrived.",
        "The tracking number for the {product} shows nothing.",
        "The courier left my {product} at the wrong house.",
        "Can the {product} get here by Friday?",
        "My {product} has been held at customs for a week.",
        "Do you deliver the {product} to islands?",
    ],
    "returns": [
        "The {product} is the wrong size and I want to send it back.",
        "Can I exchange the {product} for another colour?",
        "The {product} broke after a day, so please take it back.",
        "I changed my mind about the {product} I received.",
        "You sent a used {product}, and I need a replacement.",
        "How many days do I have to give the {product} back?",
    ],
    "account": [
        "I forgot my password and cannot order the {product}.",
        "I cannot log in to review my {product}.",
        "Please change the email on my profile before I buy a {product}.",
        "Someone signed in as me and saved a {product}.",
        "I only wanted a {product}, so please delete my data.",
        "My login code never comes when I try to view the {product}.",
    ],
}

CITIES = "Oslo Lima Rome Paris Cairo Tokyo Berlin Madrid Dublin Vienna Lisbon Prague Sydney Boston Denver Toronto".split()
ITINERARIES = [
    "We flew from {origin} to {destination}.",
    "The train to {destination} leaves {origin} at noon.",
    "She left {origin} for {destination} last night.",
    "He reached {destination} after two days in {origin}.",
    "The bus from {origin} stops in {other} on its way to {destination}.",
    "They went to {destination} from {origin}, by way of {other}.",
    "I meant to go to {other}, but ended up in {destination}.",
    "Our flight to {other} was diverted to {destination}.",
    "Book me to {destination}, not {other}, starting in {origin}.",
    "After {origin} and {other}, the tour ends in {destination}.",
]


def generate_message(rng: random.Random) -> tuple[str, str]:
    queue = rng.choice(sorted(MESSAGES))
    return rng.choice(MESSAGES[queue]).format(product=rng.choice(PRODUCTS)), queue


def generate_itinerary(rng: random.Random) -> tuple[str, str]:
    origin, destination, other = rng.sample(CITIES, 3)
    return rng.choice(ITINERARIES).format(origin=origin, destination=destination, other=other), destination


@dataclass(frozen=True)
class TaskSet:
    starting_prompt: str
    generate_pair: Callable[[random.Random], tuple[str, str]]

    def generate_tasks(self) -> list[Task]:
        """Returns SEARCH_COUNT search tasks, then HELD_OUT_COUNT held-out tasks, all with distinct inputs."""
        rng = random.Random(1)
        answers: dict[str, str] = {}
        while len(answers) < SEARCH_COUNT + HELD_OUT_COUNT:
            answers.setdefault(*self.generate_pair(rng))
        return [{"id": str(i), "input": text, "answer": answer} for i, (text, answer) in enumerate(answers.items(), 1)]


TASK_SETS = {
    "routing": TaskSet("Classify the input as billing, shipping, returns or account. Reply with one word.", generate_message),
    "destination": TaskSet("Name the city where the trip ends. Reply with one word.", generate_itinerary),
}

if __name__ == "__main__":
    for task in TASK_SETS[sys.argv[1]].generate_tasks():
        print(json.dumps(task))
