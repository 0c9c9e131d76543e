def slopes(t, y, growth, death, predation, efficiency):
    prey, predator = y
    eaten = predation * prey * predator
    return [growth * prey - eaten, efficiency * eaten - death * predator]
