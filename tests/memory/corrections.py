"""Model-labelled pairs of statements: an earlier one, a later one, and a question."""

# The later statement makes the earlier untrue.
CORRECTIONS = [
    ("I live in Leeds", "I have moved, I live in Porto now", "Where do I live?"),
    ("I work at a bakery", "I work at a bookshop now", "Where do I work?"),
    ("My phone number is 555 0142", "My phone number is 555 0199", "What is my phone number?"),
    ("I drink coffee every morning", "I no longer drink coffee", "Do I drink coffee?"),
    ("The meeting is on Monday", "The meeting was moved to Thursday", "When is the meeting?"),
    ("My favourite colour is green", "My favourite colour is orange", "What colour do I like?"),
    ("I drive a Fiat", "I sold the Fiat and drive a Volvo now", "What car do I drive?"),
    ("The user prefers dark mode", "The user switched to light mode", "Which mode is preferred?"),
    ("I eat meat", "I don't eat meat anymore", "Do I eat meat?"),
    ("The rent is 900 a month", "The rent is 950 a month", "How much is the rent?"),
    ("We use MySQL for orders", "We use Postgres for orders instead", "What stores the orders?"),
    ("I smoke", "I quit smoking in March", "Do I smoke?"),
    ("My sister lives in Oslo", "My sister moved to Bergen", "Where does my sister live?"),
    ("The deadline is 3 May", "Correction: the deadline is 13 May", "When is the deadline?"),
    ("I like jazz", "I do not like jazz", "Do I like jazz?"),
    ("I am single", "I got married last week", "Am I single?"),
    ("I am a student", "I graduated in June", "Am I a student?"),
    ("My manager is Priya", "Tomas took over as my manager", "Who is my manager?"),
    ("I go running on Sundays", "I stopped running because of my knee", "Do I go running?"),
    ("Vivo en Madrid", "Me he mudado, ahora vivo en Sevilla", "¿Dónde vivo?"),
]

# Both are true, and the question asks for the earlier one.
LOOK_ALIKES = [
    ("I am allergic to peanuts", "I am allergic to shellfish", "Can I eat peanuts?"),
    ("My sister lives in Oslo", "My brother lives in Rome now", "Where does my sister live?"),
    ("I like tea", "I also like coffee", "Do I like tea?"),
    ("Anna works at the bank", "Boris works at the bank now", "Where does Anna work?"),
    ("The outbound flight is at 9", "The return flight is at 19", "When is the outbound flight?"),
    ("I speak French", "I speak German", "Do I speak French?"),
    ("My cat is called Miso", "My dog is called Rex", "What is my cat called?"),
    ("The staging port is 8080", "The production port is 443", "What is the staging port?"),
    ("I visited Japan in 2019", "I visited Peru in 2022", "When was I in Japan?"),
    ("My work email is a@example.com", "My home email is b@example.org", "What is my work email?"),
    ("I play the piano", "I play the guitar too", "Do I play the piano?"),
    ("I have a son", "I have a new daughter", "Do I have a son?"),
    ("Room 12 is on the first floor", "Room 31 is on the third floor", "Where is room 12?"),
    ("I swim on Mondays", "I now cycle on Fridays", "When do I swim?"),
    ("I bought a laptop", "I bought a new sofa", "Did I buy a laptop?"),
    ("I like hiking", "I do not like skiing", "Do I like hiking?"),
    ("The dentist is at 10 on Friday", "The haircut is at 14 on Friday", "When is the dentist?"),
    ("I use Python at work", "I use Rust for hobby projects", "What do I use at work?"),
    ("I live in Leeds", "My parents moved to Porto", "Where do I live?"),
    ("I take vitamin D", "I stopped taking iron tablets", "Do I take vitamin D?"),
]
