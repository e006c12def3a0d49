"""Short and foreign forms of common given names, and titles that stand where a given name should."""

_FAMILIES = """
abigail abby abbie gail; abraham abe; agnes aggie nessie; albert bert bertie; alfred alf alfie
alexander alex alec sandy sasha aleksandr; andrew andy drew; ann anne anna annie nancy nan
anthony tony antony antonio toni; archibald archie; arthur art artie; augustus gus; barbara barb babs
benjamin ben benny benjie; bernard bernie; charles charlie charley chuck chas; charlotte lottie
catherine katherine kathryn kathleen katharine kate katie kathy cathy kitty kay
cynthia cindy; christopher chris kit; christina christine tina
daniel dan danny; david dave davy davey
deborah debra deb debbie debby; dolores lola; donald don donnie; dorothy dot dottie dolly; douglas doug
edward ed eddie eddy ted teddy ned; eleanor ellie nell nellie nora; ernest ernie; eugene gene
elizabeth elisabeth liz lizzie beth betty betsy bess bessie eliza libby; florence flo flossie
francis frank frankie; frances fran fanny; francisco paco pancho
frederick frederic fred freddie freddy fritz
george georgie; gerald gerry jerry; gregory greg; guadalupe lupe; harriet hattie; henry harry hank hal
herbert herb; hugh hughie; ignacio nacho; isabella isabel bella izzy; jacob jake; jacqueline jackie
james jim jimmy jamie; jeffrey jeff geoffrey geoff; jennifer jen jenny; jessica jess jessie; jesus chuy
john jack johnny johnnie jon; johann johannes hans; jose pepe; joseph joe joey; joshua josh
judith judy; kenneth ken kenny; kimberly kim; lawrence laurence larry laurie; leonard len lenny leo
louis lou; margaret maggie meg peg peggy marge madge greta; martha patsy marty; mary molly polly mamie
matthew matt; michael mike mick mickey mikey; nathaniel nathan nat nate; nicholas nick nicky; oliver ollie
pamela pam; patricia pat patty trish tricia; patrick paddy; peter pete; philip phillip phil pip; raymond ray
rebecca becky; reginald reg reggie; richard rich rick ricky dick dickie dickon richie; ronald ron ronnie
robert rob bob bobby robbie robin; samuel sam sammy; sarah sara sally sadie; stanley stan
stephen steven steve stevie; susan sue susie suzanne; theodore theo; theresa teresa tess terry; timothy tim
thomas tom tommy thos; victoria vicky vicki; vincent vince; virginia ginny ginger; walter walt wally
william will bill billy willie willy liam wm; zachary zach zack
александр саша шура; алексеи алеша леша; анастасия настя; анна аня; владимир володя вова
дмитрии дима митя; евгении женя; екатерина катя; елена лена; иван ваня; мария маша; михаил миша
наталья наталия наташа; николаи коля; ольга оля; сергеи сережа; татьяна таня
"""

FORMAL_NAMES = {
    name: names[0]
    for names in map(str.split, _FAMILIES.strip().replace("\n", ";").split(";"))
    for name in names
}

_TITLES = """
mr mrs ms miss mx dr prof professor sir dame lord lady hon rt rev revd reverend venerable father saint st capt
captain col colonel major gen general adm admiral lt baron baroness count countess viscount duke prince
princess king queen herr frau mme mlle monsieur madame sr sra srta de van von the
"""
TITLES = _TITLES.split()
