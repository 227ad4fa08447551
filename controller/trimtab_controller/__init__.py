"""The controller: it carries out the library's plans. Event in, plan, act, status out."""
